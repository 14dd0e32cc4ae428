"""The one interface between Moot and a language model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..agents.chat import Message, Reply
from ..agents.errors import MootError
from .steering import Steering


class RequestError(MootError):
    """This request cannot succeed as it stands, though others can: a prompt longer than the context, say."""


class EngineLost(MootError):
    """The engine went away through no fault of the request, so the debate is worth replaying."""


class Unreachable(EngineLost):
    """The server does not answer at all, so another should get the request."""

    url = ""


@dataclass(frozen=True, slots=True)
class Request:
    """Messages or token ids to continue, and how."""

    messages: Sequence[Message] = ()
    token_ids: Sequence[int] = ()
    max_tokens: int = 512
    temperature: float = 0.7
    top_p: float = 1.0
    stop: Sequence[str] = ()
    seed: int | None = None
    steering: Steering | None = None
    json_schema: dict[str, Any] | None = None
    """The shape of the reply, for engines that can enforce one. The caller still validates."""


OnText = Callable[[str], None]


class Engine(Protocol):
    async def generate(self, request: Request, on_text: OnText | None = None) -> Reply:
        """Generate one reply, passing each new piece to `on_text` on the caller's event loop.

        Embedded engines keep debate tags in the text and leave out the token that ended it.
        Cancelling the call stops the work.
        """
        ...

    async def close(self) -> None: ...
