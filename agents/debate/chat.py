"""What goes to a language model and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    finish_reason: str
    """`stop`, or `length` when the token limit cut the text."""
    prompt_tokens: int
    completion_tokens: int
    """Those of the reasoning included."""
    reasoning: str | None = None
    """What the model thought before `text`."""


class Chat(Protocol):
    """A model with its sampling settings already chosen."""

    async def __call__(self, messages: Sequence[Message], schema: dict[str, Any] | None = None) -> Reply: ...


def user(content: str) -> Message:
    return {"role": "user", "content": content}


def assistant(content: str) -> Message:
    return {"role": "assistant", "content": content}


def system(content: str) -> Message:
    return {"role": "system", "content": content}


def without_system_role(messages: Sequence[Message]) -> list[Message]:
    """The same conversation in strictly alternating turns, for chat templates that accept nothing else."""
    folded: list[Message] = []
    for message in messages:
        role = "user" if message["role"] == "system" else message["role"]
        if folded and folded[-1]["role"] == role:
            folded[-1]["content"] += "\n\n" + message["content"]
        else:
            folded.append({"role": role, "content": message["content"]})
    return folded
