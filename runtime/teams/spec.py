"""A team: the description of a panel that can be sent to an actor, and playing one debate with it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from random import Random
from statistics import fmean
from typing import Any, Self

from ...agents.anonymity.anonymizer import Anonymizer, rewriter_of
from ...agents.anonymity.mentions import redactor
from ...agents.debate.agent import Agent, Speaker
from ...agents.debate.chat import Chat, Message, Reply
from ...agents.debate.judge import Judge, Scorer
from ...agents.debate.panel import Panel, Protocol, VerdictRule
from ...agents.debate.personas import INTERNALIZED, Persona
from ...agents.debate.pooling import rule_for
from ...agents.debate.protocols import debate
from ...agents.debate.trace import Trace, Turn
from ...agents.debate.transcript import untagged, voices
from ...agents.debate.verdicts import plurality
from ...agents.digest import digest
from ...agents.errors import InputError
from ...agents.grading import is_correct
from ...agents.problem import Problem
from ..config import DebateSettings, ModelSettings, Sampling
from ..engines.interface import Engine, EngineLost, Request
from ..steering.vectors import Steering

Engines = Mapping[str, Engine]
"""An engine for each model, by `ModelSettings.key`."""
Listener = Callable[[str], Callable[[str | None], None]]
"""Called with a speaker's name as a turn starts. What it returns gets the text as it comes, and then None."""


@dataclass(frozen=True)
class SpeakerSpec:
    name: str
    model: ModelSettings
    sampling: Sampling
    steering: Steering | None = field(default=None, kw_only=True)

    def chat(self, engines: Engines, seed: int, listener: Listener | None = None) -> Chat:
        sampling, calls = self.sampling, count()

        async def chat(messages: Sequence[Message], schema: dict[str, Any] | None = None) -> Reply:
            request = Request(
                messages,
                max_tokens=sampling.max_tokens,
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                stop=sampling.stop,
                # Seeds slow vLLM's sampler, and many servers refuse them.
                seed=digest(seed, self.name, next(calls)) if self.model.engine == "transformers" else None,
                steering=self.steering,
                json_schema=schema,
            )
            hear = listener and listener(self.name)
            reply = await engines[self.model.key].generate(request, hear)
            if hear:
                hear(None)
            return reply

        return chat


@dataclass(frozen=True)
class AgentSpec(SpeakerSpec):
    persona: Persona


@dataclass(frozen=True)
class JudgeSpec(SpeakerSpec):
    rubric: str
    scorer: Scorer | None

    def judge(
        self, engines: Engines, seed: int, log: list[Turn], anonymizer: Anonymizer | None = None
    ) -> Judge:
        chat = self.chat(engines, seed)
        return Judge(self.name, self.model.name, chat, log, self.rubric, self.scorer, anonymizer=anonymizer)


@dataclass(frozen=True)
class TeamSpec:
    agents: tuple[AgentSpec, ...]
    judges: tuple[JudgeSpec, ...]
    settings: DebateSettings
    protocol: Protocol
    verdict: VerdictRule
    seed: int
    rewriter: SpeakerSpec | None = None

    @property
    def rewriters(self) -> dict[str, SpeakerSpec]:
        """The rewriter under a name for each speaker, which is how a trace says whose turn it rewrote."""
        if self.rewriter is None:
            return {}
        return {
            s.name: replace(self.rewriter, name=rewriter_of(s.name)) for s in (*self.agents, *self.judges)
        }

    def anonymizer(self, engines: Engines, seed: int, log: list[Turn]) -> Anonymizer | None:
        if self.settings.anonymity in ("off", "named"):
            return None
        redact = redactor((s.model.name for s in self.speakers), (s.persona.name for s in self.agents))
        rewriters = {
            name: Speaker(seat.name, seat.model.name, seat.chat(engines, seed), log)
            for name, seat in self.rewriters.items()
        }
        return Anonymizer(self.settings, redact, rewriters, seed)

    @property
    def speakers(self) -> list[SpeakerSpec]:
        """The seats that need an engine."""
        return [
            *self.agents,
            *(judge for judge in self.judges if judge.scorer is None),
            *self.rewriters.values(),
        ]

    @cached_property
    def _prices(self) -> dict[str, tuple[float, float]]:
        return {s.name: (s.model.prompt_price, s.model.completion_price) for s in self.speakers}

    def cost(self, turn: Mapping[str, Any]) -> float:
        """What a stored turn cost, at its speaker's prices."""
        prompt_price, completion_price = self._prices.get(turn["agent"], (0, 0))
        return (turn["prompt_tokens"] * prompt_price + turn["completion_tokens"] * completion_price) / 1e6

    def one_round(self, *agents: AgentSpec, **rules: Any) -> Self:
        """These agents, answering alone and voting. The judges stay only if they score."""
        changes = {"protocol": "debate", "verdict": "plurality", "rounds": 1, "agents": len(agents)}
        settings = self.settings.model_copy(update=changes | rules)
        judges, rewriter = (self.judges, self.rewriter) if settings.score else ((), None)
        return type(self)(agents, judges, settings, debate, plurality, self.seed, rewriter)

    def with_engine_kinds(self, gpu: bool) -> Self:
        """The same team with every `auto` engine decided."""

        def decided(seat: Any) -> Any:
            return replace(seat, model=seat.model.model_copy(update={"engine": seat.model.engine_kind(gpu)}))

        agents, judges = tuple(map(decided, self.agents)), tuple(map(decided, self.judges))
        return replace(self, agents=agents, judges=judges, rewriter=self.rewriter and decided(self.rewriter))

    def identity(self) -> dict[str, Any]:
        """All that shapes this team's debates, under the recipe's names."""

        def described(seat: SpeakerSpec, **more: Any) -> dict[str, Any]:
            return {"model": seat.model.identity(), "sampling": seat.sampling.identity(), **more}

        return {
            "seed": self.seed,
            "debate": self.settings.identity() | {"rewriter": self.rewriter and described(self.rewriter)},
            "agents": {
                s.name: described(
                    s, persona=s.persona.name, style=s.persona.style, examples=s.persona.examples
                )
                for s in self.agents
            },
            "judges": {
                s.name: described(s, rubric=s.rubric, function=getattr(s.scorer, "__qualname__", None))
                for s in self.judges
            },
        }

    async def play(
        self, problem: Problem, engines: Engines, sample: int = 0, listener: Listener | None = None
    ) -> Trace:
        """Hold one debate."""
        seed, log = digest(self.seed, problem.id, sample), []
        anonymizer = self.anonymizer(engines, seed, log)
        agents = [
            Agent(
                seat.name,
                seat.model.name,
                seat.chat(engines, seed, listener),
                log,
                seat.persona,
                self.settings,
                anonymizer=anonymizer,
            )
            for seat in self.agents
        ]
        judges = [seat.judge(engines, seed, log, anonymizer) for seat in self.judges]
        answer = await self.protocol(
            problem, Panel(agents, judges, self.settings, rule_for(problem, self.verdict), Random(seed))
        )
        answer = None if answer is None else str(answer)
        place = {
            speaker.name: index for index, speaker in enumerate([*agents, *judges, *self.rewriters.values()])
        }
        log.sort(key=lambda turn: (turn.round, turn.persona is None, place[turn.agent]))
        return Trace(problem, tuple(log), answer, is_correct(answer, problem), sample)

    async def score(self, trace: Trace, engines: Engines) -> Trace:
        """Have the judges score a reply that gave the verdict, or the last reply if none did."""
        log, turn = list(trace.turns), (voices(trace) or trace.rounds[-1])[-1]
        reply = untagged(turn.text) if turn.persona == INTERNALIZED.name else turn.text
        seed = digest(self.seed, trace.problem.id, trace.sample, "score")
        anonymizer = self.anonymizer(engines, seed, log)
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
