"""One model's share of the work, and what it leaves behind."""

from dataclasses import dataclass
from typing import TypedDict

GUESSES = "guesses.json"


@dataclass(frozen=True)
class Fold:
    """One model's work. The numbers index the texts and the authors."""

    labels: dict[int, int]
    test: list[int]


class FoldGuesses(TypedDict):
    guesses: list[int]
    seconds: float
