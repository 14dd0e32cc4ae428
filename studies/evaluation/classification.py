"""Macro F1 and the confusion table, for problems that have labels."""

from collections import Counter
from collections.abc import Iterable
from statistics import fmean

from ...agents.grading import gold_answer
from .marks import Attempt
from .rows import Confusion


def confusion_of(attempts: Iterable[Attempt]) -> Confusion | None:
    """Over the labels that were right or were answered. An answer that is no label is no answer."""
    pairs, order = Counter[tuple[str, str | None]](), dict[str, None]()
    for attempt in attempts:
        problem = attempt.problem
        if problem.labels and not problem.checker and (gold := gold_answer(problem)) is not None:
            pairs[gold, attempt.answer if attempt.answer in problem.labels else None] += 1
            order |= dict.fromkeys((*problem.labels, gold))
    if not pairs:
        return None
    met = {label for pair in pairs for label in pair}
    labels = [label for label in order if label in met]
    return {"labels": labels, "counts": [[pairs[gold, said] for said in (*labels, None)] for gold in labels]}


def macro_f1(confusion: Confusion) -> float:
    counts = confusion["counts"]
    return fmean(2 * row[n] / (sum(row) + sum(other[n] for other in counts)) for n, row in enumerate(counts))
