"""A conversation that waits for its next reply, and what counts as its answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any, Literal, Self

from .debate.chat import Message, user
from .digest import Plain, digest
from .plugins import FunctionRef
from .user_code import code_digest

Kind = Literal["number", "choice", "text", "math", "estimate", "open"]


@dataclass(frozen=True, slots=True)
class Checker:
    """A user's function that says whether a reply is right."""

    version: str
    """Its name and a digest of its code."""
    function: FunctionRef | None = field(default=None, compare=False)
    """None in a problem that was read from a run folder, whose code is never imported."""

    @classmethod
    def of(cls, function: FunctionRef) -> Self:
        return cls(f"{function} {code_digest(function):016x}", function)


@dataclass(frozen=True, slots=True)
class Problem:
    id: str
    question: str
    """The user's last message."""
    gold: str | None = None
    kind: Kind = "text"
    options: tuple[str, ...] = ()
    category: str | None = None
    history: tuple[Message, ...] = field(default=(), hash=False, kw_only=True)
    """The messages before the question. A system prompt is the first."""
    labels: tuple[str, ...] = field(default=(), kw_only=True)
    """The classes to choose from, in a classification task."""
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False, kw_only=True)
    """The columns of its row that Moot does not read, as values that JSON can hold."""
    checker: Checker | None = field(default=None, kw_only=True)
    """What decides correctness, in place of the gold answer. A plain function will do."""

    def __post_init__(self) -> None:
        if callable(self.checker):
            object.__setattr__(self, "checker", Checker.of(FunctionRef.of_callable(self.checker)))

    @property
    def text(self) -> str:
        """The question as a model reads it, with its lettered options or its labels."""
        lettered = [f"({letter}) {text}" for letter, text in zip(ascii_uppercase, self.options, strict=False)]
        between = "; " if any("," in label for label in self.labels) else ", "
        labels = [f"\nLabels: {between.join(self.labels)}"] if self.labels else []
        return "\n".join([self.question, *lettered, *labels])

    @property
    def messages(self) -> list[Message]:
        """The whole conversation, as a model reads it."""
        return [*self.history, user(self.text)]

    @property
    def wording(self) -> tuple[Plain, ...]:
        """All that a model is shown, for hashing."""
        if not (self.history or self.labels):
            return self.question, self.options
        history = tuple((message["role"], message["content"]) for message in self.history)
        return self.question, self.options, history, self.labels

    @property
    def key(self) -> int:
        """A hash of the conversation without its case and spacing, which seeds the order of training."""
        return digest(*(message["content"].casefold().split() for message in self.messages))
