"""A team: the description of a panel that can be sent to an actor, and playing one debate with it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from random import Random
from statistics import fmean
from typing import Any, Self

from ..agents.agent import Agent, Speaker
from ..agents.anonymity import Veil, rewriter_of
from ..agents.chat import Chat, Message, Reply
from ..agents.errors import InputError, suggest
from ..agents.grading import is_correct
from ..agents.judge import Judge, Scorer
from ..agents.mentions import redactor
from ..agents.panel import Panel, Protocol, VerdictRule
from ..agents.personas import INTERNALIZED, PAPER, STYLES, Persona
from ..agents.plugins import load_function
from ..agents.pooling import rule_for
from ..agents.problem import Problem, digest
from ..agents.protocols import PROTOCOLS, debate
from ..agents.tasks import TaskSettings, worked_examples
from ..agents.trace import Trace, Turn
from ..agents.trace_text import untagged, voices
from ..agents.verdicts import VERDICTS, plurality
from .debate_settings import AgentSettings, DebateSettings, JudgeSettings, Sampling
from .engine import Engine, EngineLost, Request
from .model_settings import ModelSettings
from .steering import Steering

Engines = Mapping[str, Engine]
"""An engine for each model, by `ModelSettings.key`."""
Listener = Callable[[str], Callable[[str | None], None]]
"""Called with a speaker's name as a turn starts. What it returns gets the text as it comes, and then None."""


@dataclass(frozen=True)
class Seat:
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
class AgentSeat(Seat):
    persona: Persona


@dataclass(frozen=True)
class JudgeSeat(Seat):
    rubric: str
    scorer: Scorer | None

    def judge(self, engines: Engines, seed: int, log: list[Turn], veil: Veil | None = None) -> Judge:
        chat = self.chat(engines, seed)
        return Judge(self.name, self.model.name, chat, log, self.rubric, self.scorer, veil=veil)


@dataclass(frozen=True)
class Team:
    agents: tuple[AgentSeat, ...]
    judges: tuple[JudgeSeat, ...]
    settings: DebateSettings
    protocol: Protocol
    verdict: VerdictRule
    seed: int
    rewriter: Seat | None = None

    @property
    def rewriters(self) -> dict[str, Seat]:
        """The rewriter under a name for each speaker, which is how a trace says whose turn it rewrote."""
        if self.rewriter is None:
            return {}
        return {
            s.name: replace(self.rewriter, name=rewriter_of(s.name)) for s in (*self.agents, *self.judges)
        }

    def veil(self, engines: Engines, seed: int, log: list[Turn]) -> Veil | None:
        if self.settings.anonymity in ("off", "named"):
            return None
        redact = redactor((s.model.name for s in self.speakers), (s.persona.name for s in self.agents))
        rewriters = {
            name: Speaker(seat.name, seat.model.name, seat.chat(engines, seed), log)
            for name, seat in self.rewriters.items()
        }
        return Veil(self.settings, redact, rewriters, seed)

    @property
    def speakers(self) -> list[Seat]:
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

    def one_round(self, *agents: AgentSeat, **rules: Any) -> Self:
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

        def described(seat: Seat, **more: Any) -> dict[str, Any]:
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
        veil = self.veil(engines, seed, log)
        agents = [
            Agent(
                seat.name,
                seat.model.name,
                seat.chat(engines, seed, listener),
                log,
                seat.persona,
                self.settings,
                veil=veil,
            )
            for seat in self.agents
        ]
        judges = [seat.judge(engines, seed, log, veil) for seat in self.judges]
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
        veil = self.veil(engines, seed, log)
        judgements = await asyncio.gather(
            *(seat.judge(engines, seed, log, veil).score(trace.problem, reply) for seat in self.judges),
            return_exceptions=True,
        )
        if refused := next(
            (error for error in judgements if isinstance(error, InputError | EngineLost)), None
        ):
            raise refused
        scores = [score for score in judgements if isinstance(score, float)]
        return replace(trace, turns=tuple(log), score=fmean(scores) if scores else None)


def _persona(seat: int, agent: AgentSettings, task: TaskSettings, examples: int) -> Persona:
    name = agent.persona or ("custom" if agent.style else PAPER[seat % len(PAPER)])
    if not agent.style and name not in STYLES:
        raise InputError(
            f"The persona '{name}' is not built in, so it needs a style. {suggest(name, STYLES)}"
        )
    if agent.examples is not None:
        worked = tuple((example.question, example.reply) for example in agent.examples)
    else:
        worked = worked_examples(task, name, examples) if name in STYLES else ()
    return Persona(name, agent.style or STYLES[name], worked)


def _rewriter(model: ModelSettings, debate: DebateSettings, seats: Sequence[Seat]) -> Seat | None:
    if debate.anonymity != "rewritten":
        return None
    sampling = Sampling(temperature=0, max_tokens=max(seat.sampling.max_tokens for seat in seats) * 3 // 2)
    return Seat("rewriter", model.updated(debate.rewriter.model), sampling.updated(debate.rewriter.sampling))


def make_team(
    model: ModelSettings,
    debate: DebateSettings,
    task: TaskSettings,
    agents: Mapping[str, AgentSettings],
    judges: Mapping[str, JudgeSettings],
    seed: int = 0,
) -> Team:
    names = [f"agent_{seat}" for seat in range(1, debate.agents + 1)]
    if stranger := next((name for name in agents if name not in names), None):
        raise InputError(f"agents.{stranger} has no seat: debate.agents gives agent_1 to {names[-1]}.")
    if debate.protocol == "sides" and debate.agents < 2:
        raise InputError("The sides protocol needs debate.agents to be at least 2.")
    if debate.reveal and debate.anonymity in ("off", "named"):
        raise InputError("debate.reveal needs debate.anonymity to be hidden or rewritten.")
    if debate.protocol == "statements" and (len(judges) != 1 or debate.score):
        raise InputError(
            "The statements protocol needs exactly one judge, its fact checker, and no debate.score."
        )
    seats = []
    for seat, name in enumerate(names):
        agent = agents.get(name, AgentSettings())
        persona = _persona(seat, agent, task, debate.examples)
        seats.append(
            AgentSeat(name, model.updated(agent.model), debate.sampling.updated(agent.sampling), persona)
        )
    if not judges and (debate.score or debate.verdict == "judge"):
        judges = {"judge": JudgeSettings()}
    bench = [
        JudgeSeat(
            name,
            model.updated(judge.model),
            Sampling(temperature=0, max_tokens=256).updated(judge.sampling),
            judge.rubric,
            load_function(judge.function) if judge.function else None,
        )
        for name, judge in judges.items()
    ]
    protocol, verdict = load_function(debate.protocol, PROTOCOLS), load_function(debate.verdict, VERDICTS)
    return Team(tuple(seats), tuple(bench), debate, protocol, verdict, seed, _rewriter(model, debate, seats))
