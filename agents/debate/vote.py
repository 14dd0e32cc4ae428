"""Counting answers. A missing answer holds a seat but agrees with nobody."""

from collections.abc import Mapping, Sequence
from random import Random

from ..grading import same_answer
from ..problem import Problem


def tally(answers: Sequence[str | None], problem: Problem) -> dict[str, int]:
    """Votes for each answer. Equal answers count together, under a spelling that no seat decides."""
    votes: dict[str, int] = {}
    for answer in sorted(answer for answer in answers if answer is not None):
        if answer not in votes:
            answer = next((known for known in votes if same_answer(known, answer, problem)), answer)
        votes[answer] = votes.get(answer, 0) + 1
    return votes


def leader(votes: Mapping[str, float], random: Random) -> str | None:
    """The answer with the most votes. A tie is drawn by lot."""
    most = max(votes.values(), default=0)
    tied = sorted(answer for answer, count in votes.items() if count == most)
    return random.choice(tied) if most > 0 else None


def backed_by(answers: Sequence[str | None], problem: Problem, needed: float) -> str | None:
    """The answer with at least `needed` votes, which must be more than half."""
    return next((answer for answer, count in tally(answers, problem).items() if count >= needed), None)


def unanimous(answers: Sequence[str | None], problem: Problem) -> bool:
    return backed_by(answers, problem, len(answers)) is not None
