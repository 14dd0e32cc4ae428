"""Verdicts for answers that are almost never equal, and so cannot be counted."""

import re
from collections import Counter
from collections.abc import Sequence

from ..grading.statements import refuses, visible
from ..problem import Problem
from .panel import Panel, VerdictRule
from .trace import Turn
from .verdicts import geometric_mean, majority, plurality


def most_central(texts: Sequence[str]) -> str | None:
    """The text that shares most words with the others, by their F1: a consensus that costs no tokens."""
    bags = [Counter(re.findall(r"\w+", text.casefold())) for text in texts]

    def overlap(a: Counter[str]) -> float:
        return sum(2 * (a & b).total() / (a.total() + b.total() or 1) for b in bags)

    return max(zip(map(overlap, bags), texts, strict=True))[1] if texts else None


def central(problem: Problem, turns: Sequence[Turn], panel: Panel) -> str | None:
    return most_central([turn.answer for turn in turns if turn.answer is not None])


def closest_answer(turns: Sequence[Turn]) -> str | None:
    """The most central stated answer or, if nobody stated one, the most central reply that attempts one."""
    stated = [turn.answer for turn in turns if turn.answer is not None]
    replies = [text for turn in turns if (text := visible(turn.text).strip()) and not refuses(text[:200])]
    return most_central(stated or replies)


def rule_for(problem: Problem, rule: VerdictRule) -> VerdictRule:
    """In place of a plain vote, estimates are averaged and open answers choose the most central."""
    if rule in (majority, plurality):
        return {"estimate": geometric_mean, "open": central}.get(problem.kind, rule)
    return rule
