"""The description of one member of a team: its model, its sampling and its part."""

from collections.abc import Awaitable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from ...agents.anonymity.anonymizer import Anonymizer
from ...agents.debate.chat import Chat, Hear, Listener, Message, Reply, ToolSchema
from ...agents.debate.judge import Judge, Scorer
from ...agents.debate.personas import Persona
from ...agents.debate.trace import Turn
from ...agents.digest import digest
from ...agents.plugins import check_arguments, load_function
from ...agents.sections import Section
from ...agents.tools.toolbox import Toolbox
from ..config import ModelSettings, Sampling
from ..engines.interface import Engine, Request
from ..steering.vectors import Steering
from ..store.fingerprint import weights_digest
from .token_limit import TokenLimit

Engines = Mapping[str, Engine]
"""An engine for each model, by `ModelSettings.key`."""


@dataclass(frozen=True)
class SpeakerSpec:
    name: str
    model: ModelSettings
    sampling: Sampling
    steering: Steering | None = field(default=None, kw_only=True)
    limits: dict[Hashable, TokenLimit] = field(default_factory=dict, kw_only=True, compare=False, repr=False)
    """The default limits found so far. A copy with other settings, as for a served request, shares them."""

    @property
    def has_own_limit(self) -> bool:
        """Whether the user set `max_tokens`, which is then never raised."""
        return "max_tokens" not in self.sampling.defaults

    @property
    def first_limit(self) -> int:
        """The `max_tokens` that this speaker's next turn starts with."""
        return self._limit.tokens

    @property
    def _limit(self) -> TokenLimit:
        sampling = self.sampling
        if self.has_own_limit:
            return TokenLimit(sampling)
        kind = self.model.key, sampling.max_tokens, sampling.thinking, bool(sampling.reasoning_effort)
        return self.limits.setdefault(kind, TokenLimit(sampling))

    def chat(self, engines: Engines, seed: int, listener: Listener | None = None) -> Chat:
        calls = count()

        async def chat(
            messages: Sequence[Message],
            schema: dict[str, Any] | None = None,
            *,
            tools: Sequence[ToolSchema] = (),
            within: Hear | None = None,
        ) -> Reply:
            request = Request(
                messages,
                **dict(self.sampling),
                defaults=self.sampling.defaults,
                preferred_seed=digest(seed, self.name, next(calls)),
                steering=self.steering,
                json_schema=schema,
                tools=tools,
            )
            hear = within or (listener and listener(self.name))

            def send(request: Request) -> Awaitable[Reply]:
                return engines[self.model.key].generate(request, hear)

            reply = await self._limit.generate(request, send)
            if hear and not within:
                hear(None)
            return reply

        return chat

    def section(self) -> Section:
        model = self.model.section()
        if not self.model.url and (weights := weights_digest(self.model.name)):
            model = model.plus({"weights": weights}, optional=["weights"])
        return Section({"model": model, "sampling": self.sampling.section()})


@dataclass(frozen=True)
class AgentSpec(SpeakerSpec):
    persona: Persona
    tools: tuple[str, ...] = field(default=(), kw_only=True)
    """`python`, and the names of a user's functions."""

    @property
    def toolbox(self) -> Toolbox | None:
        return Toolbox.of(self.tools) if self.tools else None

    def section(self) -> Section:
        persona = self.persona
        return (
            super()
            .section()
            .plus({"persona": persona.name, "style": persona.style, "examples": persona.examples})
            .plus({"tools": self.tools}, optional=[] if self.tools else ["tools"])
        )


@dataclass(frozen=True)
class JudgeSpec(SpeakerSpec):
    rubric: str
    function: str | None
    """The name of a user's own judge, in place of the model."""

    @property
    def scorer(self) -> Scorer | None:
        if not self.function:
            return None
        check_arguments(scorer := load_function(self.function), "problem", "reply")
        return scorer

    def section(self) -> Section:
        function = {"function": getattr(self.scorer, "__qualname__", None), "source": self.function}
        unused = ["model", "sampling", "rubric"] if self.function else []
        return super().section().plus({"rubric": self.rubric, **function}, unused, optional=["source"])

    def judge(
        self, engines: Engines, seed: int, log: list[Turn], anonymizer: Anonymizer | None = None
    ) -> Judge:
        chat = self.chat(engines, seed)
        return Judge(self.name, self.model.name, chat, log, self.rubric, self.scorer, anonymizer=anonymizer)
