"""From reply rows to samples. The text is dropped as it streams by, so a million replies fit in memory."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import isfinite, log10, nan

import numpy as np

from ...agents.errors import InputError
from ...agents.grading import gold_answer, is_correct, same_answer
from ...agents.problem import Problem
from ..replies import ReplyRow
from .estimates import within_ten
from .samples import BLANK, RIGHT, Samples


@dataclass(slots=True)
class _Item:
    number: int
    gold: str | None
    log_gold: float
    """NaN unless the item is an estimate."""
    codes: dict[str, int] = field(default_factory=dict)

    def code(self, answer: str | None, problem: Problem) -> int:
        if answer is None:
            return BLANK
        if answer not in self.codes:
            equal = (code for known, code in self.codes.items() if same_answer(known, answer, problem))
            self.codes[answer] = RIGHT if is_correct(answer, problem) else next(equal, len(self.codes) + 1)
        return self.codes[answer]


@dataclass(frozen=True)
class Reading:
    votes: Samples | None
    estimates: Samples | None
    ungraded: int
    """Replies left out: to open questions, or with no gold answer, or with one that has no logarithm."""


def _log(answer: str | None) -> float:
    try:
        value = float(answer or "")
    except ValueError:
        return nan
    return log10(value) if value > 0 and isfinite(value) else nan


def _log_gold(problem: Problem) -> float:
    return _log(gold_answer(problem)) if problem.kind == "estimate" else nan


def is_gradable(problem: Problem) -> bool:
    if problem.kind == "open" or gold_answer(problem) is None:
        return False
    return problem.kind != "estimate" or isfinite(_log_gold(problem))


def read_samples(replies: Iterable[ReplyRow]) -> Reading:
    items: dict[str, _Item | None] = {}
    models: dict[str, int] = {}
    cells, ungraded = array("d"), 0
    for reply in replies:
        problem = reply.problem
        if problem.id not in items:
            new = _Item(len(items), problem.gold, _log_gold(problem))
            items[problem.id] = new if is_gradable(problem) else None
        if (item := items[problem.id]) is None:
            ungraded += 1
            continue
        if problem.gold != item.gold:
            raise InputError(
                f"The id '{problem.id}' has two gold answers, {item.gold!r} and {problem.gold!r}: "
                "give each question its own id."
            )
        counts = [count for count in (reply.prompt_tokens, reply.completion_tokens) if count is not None]
        estimate = isfinite(item.log_gold)
        value = _log(reply.answer) - item.log_gold if estimate else item.code(reply.answer, problem)
        model = models.setdefault(reply.model, len(models))
        cells.extend((item.number, model, estimate, value, sum(counts) if counts else nan))
    number, model, estimate, value, tokens = np.frombuffer(cells).reshape(-1, 5).T
    graded = np.where(np.isnan(value), BLANK, np.where(within_ten(value), RIGHT, 1))
    answer = np.where(estimate, graded, value).astype(np.int32)

    def part(kept: np.ndarray, log_error: np.ndarray | None) -> Samples | None:
        whole = Samples(tuple(models), number.astype(int), model.astype(int), answer, tokens, log_error)
        return whole.where(kept) if kept.any() else None

    return Reading(part(estimate == 0, None), part(estimate == 1, value), ungraded)
