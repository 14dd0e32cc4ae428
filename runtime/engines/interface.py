"""The one interface between Moot and a language model."""

import json
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ...agents.debate.chat import Message, Reply, ToolSchema
from ...agents.digest import digest
from ...agents.errors import InputError, MootError, RequestError
from ..steering.vectors import MOST_REMOVED, Steering, Vector


class EngineLost(MootError):
    """The engine went away through no fault of the request, so the debate is worth replaying."""


class Unreachable(EngineLost):
    """The server does not answer at all, so another should get the request."""

    url = ""


class Unanswered(MootError):
    """A server failed every try of a request. A replay would only repeat those tries."""


class Unavailable(Unanswered):
    """The server, or a gateway before it, says that it is down or still starting."""


class Flagged(RequestError):
    """The provider's moderation stopped this prompt or its reply, or the model refused it."""


class LimitRefused(InputError):
    """The server does not take this `max_tokens`, though it might take another."""


class FailedTry(Exception):
    """One try of a request gave no reply."""

    usage: tuple[int, int] | None = None
    """The prompt and completion tokens that it was billed for, where that is known."""


Send = Callable[["Request"], Awaitable[Reply]]


@dataclass(frozen=True, slots=True)
class Request:
    """Messages or token ids to continue, and how."""

    messages: Sequence[Message] = ()
    token_ids: Sequence[int] = ()
    max_tokens: int = 512
    temperature: float = 0.7
    top_p: float = 1.0
    top_k: int | None = None
    presence_penalty: float = 0
    frequency_penalty: float = 0
    stop: Sequence[str] = ()
    thinking: bool | None = None
    """Whether a reasoning model thinks before it answers. None leaves that to the model."""
    reasoning_effort: str | None = None
    template_arguments: Mapping[str, Any] = field(default_factory=dict)
    """Further variables for the model's chat template."""
    defaults: Collection[str] = ()
    """The settings above that nobody chose, which may be left out for a server that rejects them."""
    seed: int | None = None
    preferred_seed: int | None = None
    """A seed for engines on which it costs nothing. Seeds slow vLLM, and many servers refuse them."""
    steering: Steering | None = None
    json_schema: dict[str, Any] | None = None
    """The shape of the reply, for engines that can enforce one. The caller still validates."""
    tools: Sequence[ToolSchema] = ()
    """Functions that the reply may call."""
    logprobs: int | None = None
    """Give each token its log probability, and this many of the likeliest tokens with theirs."""
    readout: Sequence[Vector] = ()
    """Read each of these in the state that picks each token."""
    tries: int | None = None
    """How often to try a server, in place of the usual number."""
    meter: Callable[["Request", Send], Awaitable[Reply]] | None = None
    """Makes each try at a server, within a budget."""

    @property
    def texts(self) -> list[str]:
        """What each message and each tool puts in the prompt, to tell its size by."""
        parts = [*(message.get("verbatim", message["content"]) for message in self.messages), *self.tools]
        return [part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts]

    @property
    def watched(self) -> list[int]:
        return sorted({vector.layer for vector in self.readout})

    def check_fit(self, config: Any) -> None:
        sizes, steering = config.get_text_config(), self.steering or Steering()
        for vector in (*steering.vectors, *self.readout):
            if not 0 <= vector.layer < sizes.num_hidden_layers or vector.values.shape != (sizes.hidden_size,):
                raise RequestError(f"The vector '{vector.name}' does not fit this model's layers or width.")
        if len(steering.removed) > MOST_REMOVED:
            raise RequestError(f"A request may project out at most {MOST_REMOVED} vectors.")


@dataclass(frozen=True, slots=True)
class Token:
    """A generated token, with whatever its request asked to know."""

    id: int
    text: str
    logprob: float | None
    """After steering, and before temperature."""
    likeliest: Sequence[tuple[str, float]]
    readout: Mapping[str, float]


OnText = Callable[[str], None]
OnToken = Callable[[Token], None]


class Engine(Protocol):
    async def generate(self, request: Request, on_text: OnText | None = None) -> Reply:
        """Generate one reply, passing each new piece to `on_text` on the caller's event loop.

        Embedded engines keep debate tags in the text and leave out the token that ended it.
        Cancelling the call stops the work.
        """
        ...

    async def close(self) -> None: ...


class SteerableEngine(Engine, Protocol):
    """An engine that holds the model itself."""

    async def generate(
        self,
        request: Request,
        on_text: OnText | None = None,
        on_token: OnToken | None = None,
        on_reasoning: OnText | None = None,
    ) -> Reply:
        """`on_token` gets each token but an end token, before `on_text` gets its text."""
        ...


def call_id(*parts: str | int) -> str:
    """For a tool call that has none. Mistral takes only nine letters or digits."""
    return f"{digest(*parts):016x}"[-9:]
