"""What a protocol is given: the agents, the judges and the rules of one debate."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from random import Random

from ..config import Rules
from ..plugins import call
from ..problem import Problem
from .agent import Agent
from .judge import Judge
from .trace import Turn
from .vote import unanimous

DebateProtocol = Callable[[Problem, "Panel"], Awaitable[str | None]]
"""Has the panel's agents speak, and returns the verdict."""
VerdictRule = Callable[[Problem, Sequence[Turn], "Panel"], Awaitable[str | None] | str | None]
"""Turns the last round into a verdict."""


@dataclass
class Panel:
    agents: Sequence[Agent]
    judges: Sequence[Judge]
    rules: Rules
    verdict: VerdictRule
    random: Random
    """Seeded from the problem, for peers and ties."""

    def visible(self, agent: Agent, turns: Sequence[Turn]) -> list[Turn]:
        """The turns that an agent may read, its own among them."""
        if self.rules.peers == "all":
            return list(turns)
        names = [member.name for member in self.agents]
        seat = names.index(agent.name)
        others = names[seat + 1 :] + names[:seat]
        match self.rules.peers:
            case "ring":
                peers = others[:1] + others[-1:]
            case "star":
                peers = others if seat == 0 else names[:1]
            case "random":
                peers = self.random.sample(others, min(self.rules.peer_count, len(others)))
            case "none":
                peers = []
        return [turn for turn in turns if turn.agent == agent.name or turn.agent in peers]

    def settled(self, problem: Problem, turns: Sequence[Turn]) -> bool:
        return self.rules.stop_early and unanimous([turn.answer for turn in turns], problem)

    async def decide(self, problem: Problem, turns: Sequence[Turn]) -> str | None:
        return await call(self.verdict, problem, turns, self)
