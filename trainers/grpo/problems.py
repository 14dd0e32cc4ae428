"""Choosing the problems that GRPO trains on."""

from collections import Counter
from collections.abc import Iterable

from ...agents.errors import InputError
from ...agents.problem import Problem
from ...agents.tasks.twins import ProblemSet
from ..config import GrpoSettings
from ..left_out import reasons
from .rewards import can_reward

# An endless source of unusable problems would otherwise be read for ever.
_MOST_SKIPPED_IN_A_ROW = 100_000


def choose_problems(
    problems: Iterable[Problem], settings: GrpoSettings, held_out: ProblemSet
) -> tuple[list[Problem], Counter[str]]:
    """As many rewardable problems as the steps take, and how many were left out for each reason."""
    wanted = settings.steps * settings.problems_per_step
    kept, left_out, skipped = [], Counter[str](), 0
    for problem in problems:
        if problem in held_out or not can_reward(settings, problem):
            left_out["held_out" if problem in held_out else "no_gold_answer"] += 1
            skipped += 1
        else:
            kept.append(problem)
            skipped = 0
        if len(kept) == wanted or skipped == _MOST_SKIPPED_IN_A_ROW:
            break
    if not kept:
        raise InputError(
            f"GRPO has no problem to train on{reasons(left_out)}: "
            "give it problems that have an answer or a task.checker, and are not in the evaluation set."
        )
    return kept, left_out
