"""Choosing the problems that GRPO trains on."""

from collections import Counter
from collections.abc import Container, Iterable

from ...agents.errors import InputError
from ...agents.problem import Problem
from ..left_out import reasons

# An endless source of unusable problems would otherwise be read for ever.
_MOST_SKIPPED_IN_A_ROW = 100_000


def choose_problems(
    problems: Iterable[Problem], wanted: int, held_out: Container[int], needs_gold: bool = True
) -> tuple[list[Problem], Counter[str]]:
    """The first `wanted` problems that can be rewarded, and how many were left out for each reason."""
    kept, left_out, skipped = [], Counter[str](), 0
    for problem in problems:
        if problem.key in held_out or (needs_gold and (problem.gold is None or problem.kind == "open")):
            left_out["held_out" if problem.key in held_out else "no_gold_answer"] += 1
            skipped += 1
        else:
            kept.append(problem)
            skipped = 0
        if len(kept) == wanted or skipped == _MOST_SKIPPED_IN_A_ROW:
            break
    if not kept:
        raise InputError(
            f"GRPO has no problem to train on{reasons(left_out)}: "
            "give it problems that have an answer and are not in the evaluation set."
        )
    return kept, left_out
