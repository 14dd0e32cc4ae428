"""Macro F1 and the confusion table, for problems that have labels."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from statistics import fmean

from ...agents.grading import gold_answer, is_correct
from ...agents.problem import Problem
from .marks import Attempt
from .rows import Confusion


def confusion_of(attempts: Iterable[Attempt]) -> Confusion | None:
    """Over the labels that were right or were answered. An answer that is no label is no answer."""

    @cache
    def label_of(answer: str | None, blank: Problem) -> str | None:
        return next((each for each in blank.labels if is_correct(answer, replace(blank, gold=each))), None)

    pairs, order = Counter[tuple[str, str | None]](), dict[str, None]()
    for attempt in attempts:
        problem = attempt.problem
        if problem.labels and problem.gold is not None and not problem.checker:
            blank = Problem("", "", kind=problem.kind, options=problem.options, labels=problem.labels)
            gold = label_of(gold_answer(problem), blank) or problem.gold
            pairs[gold, gold if attempt.mark else label_of(attempt.answer, blank)] += 1
            order |= dict.fromkeys((*problem.labels, gold))
    if not pairs:
        return None
    met = {label for pair in pairs for label in pair}
    labels = [label for label in order if label in met]
    return {"labels": labels, "counts": [[pairs[gold, said] for said in (*labels, None)] for gold in labels]}


def macro_f1(confusion: Confusion) -> float:
    counts = confusion["counts"]
    return fmean(2 * row[n] / (sum(row) + sum(other[n] for other in counts)) for n, row in enumerate(counts))
