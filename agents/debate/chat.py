"""What goes to a language model and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NotRequired, Protocol, Self, TypedDict


class Message(TypedDict):
    role: str
    content: str
    verbatim: NotRequired[Mapping[str, Any]]
    """On a message that calls tools: what the engine is sent in its place."""
    tool_call_id: NotRequired[str]
    name: NotRequired[str]
    """On a tool's result: the call that it answers, and the tool."""


ToolSchema = Mapping[str, Any]
"""A function's name, description and parameters, as OpenAI's protocol and chat templates take them."""
Hear = Callable[[str | None], None]
"""Gets a turn's text as it comes, and then None."""
Listener = Callable[[str], Hear]
"""Called with a speaker's name as a turn starts."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them, which should be a JSON object."""

    @classmethod
    def of(cls, id: str, name: str, arguments: str) -> Self:
        """JSON can carry half of a surrogate pair, which no file can hold."""
        return cls(id, *(text.encode(errors="replace").decode() for text in (name, arguments)))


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
    tool_calls: tuple[ToolCall, ...] = ()
    verbatim: Mapping[str, Any] | None = None
    """With calls, the whole message in the form that its engine needs back, signatures and all."""
    crowded: bool = False
    """Whether it was cut because the prompt left too little of the context."""

    def after(self, thrown_away: Sequence[Self]) -> Self:
        """This reply, with the tokens of the earlier tries at it too."""
        if not thrown_away:
            return self
        return replace(
            self,
            prompt_tokens=sum(reply.prompt_tokens for reply in (*thrown_away, self)),
            completion_tokens=sum(reply.completion_tokens for reply in (*thrown_away, self)),
        )


class Chat(Protocol):
    """A model with its sampling settings already chosen."""

    async def __call__(
        self,
        messages: Sequence[Message],
        schema: dict[str, Any] | None = None,
        *,
        tools: Sequence[ToolSchema] = (),
        within: Hear | None = None,
    ) -> Reply:
        """A request that is only a part of a turn streams its text to `within`."""
        ...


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
        if role == "tool" or "verbatim" in message:
            folded.append(message)
        elif folded and folded[-1]["role"] == role:
            folded[-1]["content"] += "\n\n" + message["content"]
        else:
            folded.append({"role": role, "content": message["content"]})
    return folded
