"""A question and what counts as its answer."""

from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from .digest import digest

Kind = Literal["number", "choice", "text", "math", "estimate", "open"]


@dataclass(frozen=True, slots=True)
class Problem:
    id: str
    question: str
    gold: str | None = None
    kind: Kind = "text"
    options: tuple[str, ...] = ()
    category: str | None = None

    @property
    def text(self) -> str:
        """The question as a model reads it, with its lettered options."""
        lettered = [f"({letter}) {text}" for letter, text in zip(ascii_uppercase, self.options, strict=False)]
        return "\n".join([self.question, *lettered])

    @property
    def key(self) -> int:
        """A hash of the text without its case and spacing, which seeds the order of training."""
        return digest(self.text.casefold().split())
