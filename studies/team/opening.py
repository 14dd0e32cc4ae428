"""Debates whose first round was drawn earlier, so that teams of every size can share one."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from ...agents.debate.agent import Agent
from ...agents.debate.panel import Panel
from ...agents.debate.protocols import debate
from ...agents.debate.trace import Trace, Turn
from ...agents.problem import Problem


@dataclass(frozen=True, slots=True)
class Opened(Problem):
    """A problem that travels with its first round."""

    opening: tuple[Turn, ...] = ()


class _Recalling(Agent):
    async def speak(
        self, problem: Problem, round: int = 1, seen: Sequence[Turn] = (), note: str = ""
    ) -> Turn:
        if round > 1 or not isinstance(problem, Opened):
            return await super().speak(problem, round, seen, note)
        self.log.append(next(turn for turn in problem.opening if turn.agent == self.name))
        return self.log[-1]


async def from_opening(problem: Problem, panel: Panel) -> str | None:
    """`debate`, with each agent's stored first turn in place of a new one."""
    return await debate(problem, replace(panel, agents=[_Recalling(**vars(a)) for a in panel.agents]))


def opened(trace: Trace) -> Opened:
    given = {field.name: getattr(trace.problem, field.name) for field in fields(Problem)}
    return Opened(**given, opening=trace.turns)
