"""A question and what counts as its answer."""

from dataclasses import dataclass
from hashlib import blake2b
from string import ascii_uppercase
from typing import Literal

Kind = Literal["number", "choice", "text", "math", "estimate", "open"]


def digest(*parts: object) -> int:
    """A 63-bit hash that is the same in every process, for ids, seeds and splits."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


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
        """Equal for two problems that ask the same thing, whatever their ids, case or spacing."""
        return digest(self.text.casefold().split())
