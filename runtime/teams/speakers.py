"""The description of one member of a team: its model, its sampling and its part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from ...agents.anonymity.anonymizer import Anonymizer
from ...agents.debate.chat import Chat, Message, Reply
from ...agents.debate.judge import Judge, Scorer
from ...agents.debate.personas import Persona
from ...agents.debate.trace import Turn
from ...agents.digest import digest
from ...agents.plugins import load_function
from ...agents.sections import Section
from ..config import ModelSettings, Sampling
from ..engines.interface import Engine, Request
from ..steering.vectors import Steering
from ..store.fingerprint import weights_digest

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
                preferred_seed=digest(seed, self.name, next(calls)),
                steering=self.steering,
                json_schema=schema,
            )
            hear = listener and listener(self.name)
            reply = await engines[self.model.key].generate(request, hear)
            if hear:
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

    def section(self) -> Section:
        persona = self.persona
        return (
            super()
            .section()
            .plus({"persona": persona.name, "style": persona.style, "examples": persona.examples})
        )


@dataclass(frozen=True)
class JudgeSpec(SpeakerSpec):
    rubric: str
    function: str | None
    """The name of a user's own judge, in place of the model."""

    @property
    def scorer(self) -> Scorer | None:
        return load_function(self.function) if self.function else None

    def section(self) -> Section:
        function = {"function": getattr(self.scorer, "__qualname__", None), "source": self.function}
        unused = ["model", "sampling", "rubric"] if self.function else []
        return super().section().plus({"rubric": self.rubric, **function}, unused, optional=["source"])

    def judge(
        self, engines: Engines, seed: int, log: list[Turn], anonymizer: Anonymizer | None = None
    ) -> Judge:
        chat = self.chat(engines, seed)
        return Judge(self.name, self.model.name, chat, log, self.rubric, self.scorer, anonymizer=anonymizer)
