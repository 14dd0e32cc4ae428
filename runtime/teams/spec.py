"""A team: the description of a panel, which can be sent to an actor, and playing one debate with it."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from statistics import fmean
from typing import Any, Self

from ...agents.anonymity.anonymizer import Anonymizer, rewriter_of
from ...agents.anonymity.mentions import redactor
from ...agents.config import Rules
from ...agents.debate.agent import Agent, Speaker
from ...agents.debate.panel import DebateProtocol, Panel, VerdictRule
from ...agents.debate.personas import INTERNALIZED
from ...agents.debate.pooling import rule_for
from ...agents.debate.protocols import PROTOCOLS
from ...agents.debate.trace import Trace, Turn
from ...agents.debate.transcript import untagged, voices
from ...agents.debate.verdicts import VERDICTS
from ...agents.digest import digest
from ...agents.errors import InputError
from ...agents.grading import is_correct
from ...agents.plugins import load_function
from ...agents.problem import Problem
from ...agents.sections import Section
from ..config import Scheduling
from ..engines.interface import EngineLost
from .speakers import AgentSpec, Engines, JudgeSpec, Listener, SpeakerSpec


@dataclass(frozen=True)
class TeamSpec:
    agents: tuple[AgentSpec, ...]
    judges: tuple[JudgeSpec, ...]
    """All that the recipe names. `active_judges` are those that take part in this team's debates."""
    rewriter: SpeakerSpec
    rules: Rules
    scheduling: Scheduling
    seed: int
    scored: bool
    """Whether the judges score each finished debate."""

    def __post_init__(self) -> None:
        rules = self.rules
        if rules.protocol == "sides" and len(self.agents) < 2:
            raise InputError("The sides protocol needs debate.agents to be at least 2.")
        if rules.reveal and rules.anonymity in ("off", "named"):
            raise InputError("debate.reveal needs debate.anonymity to be hidden or rewritten.")
        if rules.protocol == "statements" and (len(self.judges) != 1 or self.scored):
            raise InputError(
                "The statements protocol needs exactly one judge, its fact checker, and no debate.score."
            )

    def varied(self, **changes: Any) -> Self:
        """This team with other fields, rules or scheduling, each validated."""
        rules = {name: changes.pop(name) for name in changes.keys() & Rules.model_fields}
        scheduling = {name: changes.pop(name) for name in changes.keys() & Scheduling.model_fields}
        return replace(
            self, rules=self.rules.varied(**rules), scheduling=self.scheduling.varied(**scheduling), **changes
        )

    def one_round(self, *agents: AgentSpec, **changes: Any) -> Self:
        """These agents, answering alone and voting."""
        vote = {"agents": agents, "protocol": "debate", "verdict": "plurality", "rounds": 1}
        return self.varied(**vote | changes)

    @property
    def protocol(self) -> DebateProtocol:
        return load_function(self.rules.protocol, PROTOCOLS)

    @property
    def verdict(self) -> VerdictRule:
        return load_function(self.rules.verdict, VERDICTS)

    @property
    def active_judges(self) -> tuple[JudgeSpec, ...]:
        rules = self.rules
        asked = self.scored or rules.is_custom or rules.verdict == "judge" or rules.protocol == "statements"
        return self.judges if asked else ()

    @property
    def speakers(self) -> list[SpeakerSpec]:
        """Everyone who needs an engine."""
        judges = (judge for judge in self.active_judges if not judge.function)
        return [*self.agents, *judges, *self._rewriters.values()]

    def load_functions(self) -> list[Callable[..., Any] | None]:
        """The protocol, the verdict rule and the judges' own functions, which are otherwise loaded on use."""
        return [self.protocol, self.verdict, *(judge.scorer for judge in self.judges)]

    def cost(self, turn: Mapping[str, Any]) -> float:
        """What a stored turn cost, at its speaker's prices."""
        prompt_price, completion_price = self._prices.get(turn["agent"], (0, 0))
        return (turn["prompt_tokens"] * prompt_price + turn["completion_tokens"] * completion_price) / 1e6

    def shows_gold(self, problem: Problem) -> bool:
        """Whether a judge gets to see the gold answer, which then shapes the debate's score or verdict."""
        return any(judge.function or problem.kind == "open" for judge in self.active_judges)

    def section(self) -> Section:
        """All that shapes this team's debates, under the recipe's names."""
        rewriter = self.rewriter.section() if self._rewriters else None
        debate = self.rules.section().plus(
            {"agents": len(self.agents), "rewriter": rewriter, "score": self.scored},
            unused=[] if self._turns_are_read else ["anonymity", "reveal", "rewriter"],
        )
        agents, judges = ({s.name: s.section() for s in each} for each in (self.agents, self.judges))
        return Section(
            {"seed": self.seed, "debate": debate, "agents": agents, "judges": judges},
            unused=[] if self.active_judges or self.rules.is_custom else ["judges"],
        )

    async def play(
        self, problem: Problem, engines: Engines, sample: int = 0, listener: Listener | None = None
    ) -> Trace:
        """Hold one debate."""
        seed, log = digest(self.seed, problem.id, sample), []
        anonymizer = self._anonymizer(engines, seed, log)
        agents = [
            Agent(
                seat.name,
                seat.model.name,
                seat.chat(engines, seed, listener),
                log,
                seat.persona,
                self.rules,
                anonymizer=anonymizer,
            )
            for seat in self.agents
        ]
        judges = [seat.judge(engines, seed, log, anonymizer) for seat in self.active_judges]
        answer = await self.protocol(
            problem, Panel(agents, judges, self.rules, rule_for(problem, self.verdict), Random(seed))
        )
        answer = None if answer is None else str(answer)
        place = {
            speaker.name: index for index, speaker in enumerate([*agents, *judges, *self._rewriters.values()])
        }
        log.sort(key=lambda turn: (turn.round, turn.persona is None, place[turn.agent]))
        return Trace(problem, tuple(log), answer, is_correct(answer, problem), sample)

    async def score(self, trace: Trace, engines: Engines) -> Trace:
        """Have the judges score a reply that gave the verdict, or the last reply if none did."""
        log, turn = list(trace.turns), (voices(trace) or trace.rounds[-1])[-1]
        reply = untagged(turn.text) if turn.persona == INTERNALIZED.name else turn.text
        seed = digest(self.seed, trace.problem.id, trace.sample, "score")
        anonymizer = self._anonymizer(engines, seed, log)
        judgements = await asyncio.gather(
            *(seat.judge(engines, seed, log, anonymizer).score(trace.problem, reply) for seat in self.judges),
            return_exceptions=True,
        )
        if refused := next(
            (error for error in judgements if isinstance(error, InputError | EngineLost)), None
        ):
            raise refused
        scores = [score for score in judgements if isinstance(score, float)]
        return replace(trace, turns=tuple(log), score=fmean(scores) if scores else None)

    async def play_and_score(
        self, problem: Problem, engines: Engines, sample: int = 0, listener: Listener | None = None
    ) -> Trace:
        trace = await self.play(problem, engines, sample, listener)
        return await self.score(trace, engines) if self.scored else trace

    @property
    def _turns_are_read(self) -> bool:
        """Whether anyone is shown another's turn, by a protocol, a ballot or a judge."""
        rules = self.rules
        by_ballot = rules.verdict in ("ranked", "approval")
        return rules.agents_read_each_other or rules.is_custom or by_ballot or bool(self.active_judges)

    @cached_property
    def _rewriters(self) -> dict[str, SpeakerSpec]:
        """The rewriter under a name for each speaker, which is how a trace says whose turn it rewrote."""
        if self.rules.anonymity != "rewritten" or not self._turns_are_read:
            return {}
        speakers = (*self.agents, *self.active_judges)
        return {s.name: replace(self.rewriter, name=rewriter_of(s.name)) for s in speakers}

    @cached_property
    def _prices(self) -> dict[str, tuple[float, float]]:
        return {s.name: (s.model.prompt_price, s.model.completion_price) for s in self.speakers}

    def _anonymizer(self, engines: Engines, seed: int, log: list[Turn]) -> Anonymizer | None:
        if self.rules.anonymity in ("off", "named"):
            return None
        redact = redactor((s.model.name for s in self.speakers), (s.persona.name for s in self.agents))
        rewriters = {
            name: Speaker(seat.name, seat.model.name, seat.chat(engines, seed), log)
            for name, seat in self._rewriters.items()
        }
        return Anonymizer(self.rules, redact, rewriters, seed)
