"""Many teams on one problem at once, so that a request which several of them make is sent only once.

The scheduler takes such a trial for one debate. Its trace has a turn for each request that was answered, and
then one for each team, which holds that team's verdict, its marks and the requests that it used.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

from ...agents.debate.chat import Reply
from ...agents.debate.trace import SCORING, Trace, Turn
from ...agents.digest import digest
from ...agents.errors import RequestError
from ...agents.problem import Problem
from ...agents.sections import Section
from ...runtime.budget.prices import has_price
from ...runtime.engines.interface import OnText, Request
from ...runtime.teams.speakers import AgentSpec, Engines, Listener, SpeakerSpec
from ...runtime.teams.spec import TeamSpec
from ...runtime.teams.token_limit import TokenLimit
from ..evaluation.marks import Attempt, Metric
from ..team.opening import Opened

_OUTCOME = "A team's outcome."
_NOT_WHOLE = "not stored whole"
"""The `finish_reason` of a reply that had more to it than a turn holds, and so cannot be used again."""


@dataclass(frozen=True, kw_only=True)
class Trial(TeamSpec):
    """Its `agents` are all the seats that its teams need, and never debate as one team."""

    teams: Mapping[str, TeamSpec]
    metric: Metric

    @classmethod
    def of(cls, teams: Mapping[str, TeamSpec], metric: Metric) -> Self:
        """The first team gives the judges and the scheduling, which are the same for all."""
        limits: dict[Hashable, TokenLimit] = {}  # Shared, so that alike seats ask with the same token limit.
        teams = {
            name: replace(team, agents=tuple(replace(seat, limits=limits) for seat in team.agents))
            for name, team in teams.items()
        }
        seats: list[AgentSpec] = []
        for team in teams.values():
            unmatched = list(seats)
            for seat in (replace(seat, name="") for seat in team.agents):
                if seat in unmatched:
                    unmatched.remove(seat)
                else:
                    seats.append(seat)
        first = next(iter(teams.values())).one_round(samples=1, scored=False)
        agents = tuple(replace(seat, name=f"seat_{number}") for number, seat in enumerate(seats, 1))
        usual: dict[str, Any] = {each.name: getattr(first, each.name) for each in fields(TeamSpec)}
        usual["agents"] = agents
        return cls(**usual, teams=teams, metric=metric)

    @property
    def speakers(self) -> list[SpeakerSpec]:
        return [*self.agents, *self._others.values()]

    def view_of(self, problem: Problem) -> Hashable:
        """The stored outcomes are marked already, so what marks them counts too."""
        views = frozenset(team.view_of(problem) for team in self.teams.values())
        return views, problem.gold, problem.checker, problem.checker and repr(problem.extra)

    def section(self) -> Section:
        own, *_ = self.teams.values()
        seats = {seat.name: seat.section() for seat in self.speakers}
        # A rule that the recipe's own team has no use for may shape another's debates.
        rules = Section(own.rules.section())
        return Section({"team": own.section(), "rules": rules, "teams": list(self.teams), "seats": seats})

    async def play(
        self, problem: Problem, engines: Engines, sample: int = 0, listener: Listener | None = None
    ) -> Trace:
        requests, used = _SharedRequests(self, problem, engines), {name: list[str]() for name in self.teams}
        outcomes = await asyncio.gather(
            *(self._attempt(name, problem, requests, used[name]) for name in self.teams),
            return_exceptions=True,
        )
        errors = [each for each in outcomes if isinstance(each, BaseException)]
        # A team that can never hold this debate has it wrong. Any other error says nothing about the team.
        if passing := [error for error in errors if not isinstance(error, RequestError)]:
            raise passing[0]
        if len(errors) == len(outcomes):
            raise errors[0]
        failed = Attempt.failed(problem, sample, self.metric)
        said = (
            _stored(name, each if isinstance(each, Attempt) else failed, used[name])
            for name, each in zip(self.teams, outcomes, strict=True)
        )
        return Trace(problem, (*requests.answered, *said), None, None, sample)

    async def _attempt(
        self, name: str, problem: Problem, requests: "_SharedRequests", used: list[str]
    ) -> Attempt:
        team = replace(self.teams[name], judges=self.judges)  # A dry run replaces them with idle ones.
        engines = {key: _Asking(requests, key, used) for key in requests.speakers}
        trace = await team.play_and_score(problem, engines)
        trace = replace(trace, turns=tuple(turn for turn in trace.turns if turn.note != SCORING))
        cost = sum(team.cost(asdict(turn)) for turn in trace.turns) if self._is_priced else None
        return Attempt.of(trace, self.metric).costing(cost)

    @cached_property
    def _others(self) -> dict[str, SpeakerSpec]:
        """Judges and rewriters."""
        return {s.name: s for team in self.teams.values() for s in team.speakers[len(team.agents) :]}

    @cached_property
    def _is_priced(self) -> bool:
        """Beside a priced model, one that Moot loads itself is free, as it is to `debate.max_cost`."""
        models = [seat.model for seat in self.agents]
        return any(map(has_price, models)) and all(has_price(model) or not model.url for model in models)


class _SharedRequests:
    """One problem's requests. Equal ones share a reply between teams, and never within one."""

    def __init__(self, trial: Trial, problem: Problem, engines: Engines) -> None:
        self.speakers = {seat.model.key: seat for seat in reversed(trial.speakers)}
        self.answered: list[Turn] = []
        self._engines, self._seed = engines, digest(trial.seed, problem.id)
        self._weights = {key: json.dumps(seat.section()["model"]) for key, seat in self.speakers.items()}
        self._stored = {turn.note: turn for turn in problem.opening} if isinstance(problem, Opened) else {}
        self._replies: dict[str, asyncio.Task[Reply]] = {}

    def ask(self, model: str, request: Request, asked: Counter[int]) -> tuple[str, asyncio.Task[Reply]]:
        """The request's key, and its reply. `asked` counts the team's own: a repeat is a new sample."""
        content = {each.name: getattr(request, each.name) for each in fields(Request)}
        content |= {"preferred_seed": None, "defaults": sorted(request.defaults)}
        alike = digest(self._seed, self._weights[model], json.dumps(content))
        asked[alike] += 1
        seed = digest(alike, asked[alike])  # A seat's own would differ between the teams.
        if (key := f"{digest(seed, model):x}") not in self._replies:
            self._replies[key] = asyncio.create_task(
                self._ask(key, model, replace(request, preferred_seed=seed))
            )
        return key, self._replies[key]

    async def _ask(self, key: str, model: str, request: Request) -> Reply:
        if (turn := self._stored.get(key)) and turn.finish_reason != _NOT_WHOLE:
            reply = Reply(
                turn.text, turn.finish_reason, turn.prompt_tokens, turn.completion_tokens, turn.reasoning
            )
        else:
            reply = await self._engines[model].generate(request)
        seat, counts = self.speakers[model], (reply.prompt_tokens, reply.completion_tokens)
        said = reply.text, None, _NOT_WHOLE if reply.tool_calls or reply.crowded else reply.finish_reason
        self.answered.append(
            Turn(1, seat.name, seat.model.name, *said, *counts, reasoning=reply.reasoning, note=key)
        )
        return reply


@dataclass
class _Asking:
    """One team's engine for one model. It notes the key of each request in `used`."""

    requests: _SharedRequests
    model: str
    used: list[str]
    _asked: Counter[int] = field(default_factory=Counter)

    async def generate(self, request: Request, on_text: OnText | None = None) -> Reply:
        key, reply = self.requests.ask(self.model, request, self._asked)
        self.used.append(key)
        return await reply

    async def close(self) -> None:
        pass


def _stored(team: str, attempt: Attempt, requests: Sequence[str]) -> Turn:
    text = json.dumps({"marks": attempt.marks, "usage": attempt.usage, "requests": requests})
    return Turn(1, team, "", text, attempt.answer, note=_OUTCOME)


def requests_in(trace: Trace) -> list[Turn]:
    """A trial's answered requests. The `note` of each is its key."""
    return [turn for turn in trace.turns if turn.note != _OUTCOME]


def outcomes_in(trace: Trace) -> Iterator[tuple[str, Attempt, list[str]]]:
    """Each team's name and attempt, and the keys of the requests that it made."""
    for turn in trace.turns:
        if turn.note == _OUTCOME:
            found = json.loads(turn.text)
            attempt = Attempt(trace.problem, trace.sample, turn.answer, found["marks"], found["usage"])
            yield turn.agent, attempt, found["requests"]
