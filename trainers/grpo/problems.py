"""Choosing the problems that GRPO trains on."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from ...agents.debate.trace import Trace
from ...agents.debate.vote import tally
from ...agents.errors import InputError
from ...agents.problem import Problem
from ...agents.tasks.twins import ProblemSet
from ..config import GrpoSettings
from ..left_out import reasons
from .rewards import can_reward

# An endless source of unusable problems would otherwise be read for ever.
_MOST_SKIPPED_IN_A_ROW = 100_000


def choose_problems(
    problems: Iterable[Problem], settings: GrpoSettings, held_out: ProblemSet, most: int | None = None
) -> tuple[list[Problem], Counter[str]]:
    """As many rewardable problems as the steps take, or `most`, and how many were left out, by reason."""
    wanted = most or settings.steps * settings.problems_per_step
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
            "give it problems that are not in the evaluation set, and have an answer or a task.checker, "
            "or set grpo.without_gold."
        )
    return kept, left_out


def contested(problems: Iterable[Problem], rollouts: Iterable[Trace]) -> list[Problem]:
    """Those whose rollouts would not all earn the same: only some are right, or only some agree."""
    outcomes: dict[str, list[tuple[str | None, bool | None]]] = defaultdict(list)
    for trace in rollouts:
        outcomes[trace.problem.id].append((trace.answer, trace.correct))

    def differ(problem: Problem) -> bool:
        answers = [answer for answer, _ in outcomes[problem.id]]
        if problem.checker or (problem.gold is not None and problem.kind != "open"):
            return len({bool(correct) for _, correct in outcomes[problem.id]}) > 1
        if problem.kind == "open":
            return len(set(answers)) > 1
        return 0 < max(tally(answers, problem).values(), default=0) < len(answers)

    return list(filter(differ, problems))
