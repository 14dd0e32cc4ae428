"""Accuracy and cost from stored traces, with every method on the same problems."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from ...agents.debate.trace import Trace
from ...agents.grading import is_correct
from .classification import confusion_of, macro_f1
from .intervals import by_problem, stderr, student, wilson
from .marks import ROUGES, Attempt, Metric, is_prose
from .rows import BASELINES, CONTROL, PairedGain, SummaryRow

Attempts = Mapping[str, Sequence[Attempt]]
"""By method."""


def summarise(
    task: str, traces: Mapping[str, Iterable[Trace]], metric: Metric = "accuracy"
) -> list[SummaryRow]:
    """A row for each method that has traces, on the problems that all of them have."""
    attempts = {method: [Attempt.of(trace, metric) for trace in each] for method, each in traces.items()}
    return summary_rows(task, on_shared_problems(attempts), metric)


def on_shared_problems(attempts: Attempts) -> Attempts:
    """A method that has tried nothing yet is left out, and does not empty the others."""
    begun = {method: each for method, each in attempts.items() if each}
    ids = [{attempt.problem.id for attempt in each} for each in begun.values()]
    shared = set.intersection(*ids) if ids else set()
    return {method: [a for a in each if a.problem.id in shared] for method, each in begun.items() if shared}


def against_the_verdict(attempts: Attempts) -> Attempts:
    """Marked by whether they give the debate's verdict. Where it reached none, they are left out."""
    verdicts = {each.slot: each.answer for each in attempts.get("debate", ()) if each.answer is not None}

    def marked(attempt: Attempt) -> Attempt:
        agrees = is_correct(attempt.answer, replace(attempt.problem, gold=verdicts[attempt.slot]))
        return replace(attempt, marks={"accuracy": float(bool(agrees))})

    return on_shared_problems(
        {method: [marked(a) for a in each if a.slot in verdicts] for method, each in attempts.items()}
    )


def summary_rows(
    task: str, attempts: Attempts, metric: Metric, baselines: Sequence[str] = (*BASELINES, CONTROL)
) -> list[SummaryRow]:
    # That the debate gives its own verdict says nothing, so it then has no score.
    scored = {
        method: each
        for method, each in attempts.items()
        if any(attempt.mark is not None for attempt in each) and (metric, method) != ("agreement", "debate")
    }
    rows = []
    for method, own in attempts.items():
        rows.append(row := _costs(task, method, own, metric))
        if method in scored:
            _add_scores(row, own)
            gains = (
                (name, paired_gain(own, scored[name]))
                for name in baselines
                if name in scored.keys() - {method}
            )
            row["versus"] = {baseline: gain for baseline, gain in gains if gain}
    return rows


def _mean(values: Iterable[tuple[Attempt, float]]) -> float:
    means = by_problem((attempt.problem.id, value) for attempt, value in values)
    return fmean(means.values()) if means else 0


def _costs(task: str, method: str, attempts: Sequence[Attempt], metric: Metric) -> SummaryRow:
    """A row with no score yet."""

    def usage(name: str) -> float:
        return _mean((attempt, attempt.usage[name]) for attempt in attempts if attempt.usage)

    row = SummaryRow(
        task=task,
        method=method,
        n=len({attempt.problem.id for attempt in attempts}),
        accuracy=None,
        stderr=None,
        prompt_tokens=usage("prompt_tokens"),
        completion_tokens=usage("completion_tokens"),
        unanswered=_mean((attempt, attempt.answer is None) for attempt in attempts),
        truncated=usage("truncated"),
        interval=None,
        metric=metric,
        versus={},
        unscored=sum(attempt.mark is None for attempt in attempts),
    )
    if failed := sum(not attempt.usage for attempt in attempts):
        row["failed"] = failed
    if (held := [each for each in attempts if each.usage]) and all("cost" in each.usage for each in held):
        row["cost"] = usage("cost")
    if empty := usage("empty"):
        row["empty"] = empty
    return row


def _add_scores(row: SummaryRow, attempts: Sequence[Attempt]) -> None:
    """A missing judgement counts as 0, and the interval reaches to where all of them are 1."""
    worst, best = (list(_marks(attempts, fill).values()) for fill in (0, 1))
    row["agreement" if row["metric"] == "agreement" else "accuracy"] = fmean(worst)
    row["stderr"], row["interval"] = stderr(worst), [wilson(worst)[0], wilson(best)[1]]
    for name in ROUGES if row["metric"] == "rouge" else ():
        row[name] = _mean((attempt, attempt.marks[name]) for attempt in attempts if name in attempt.marks)
    if confusion := confusion_of(attempts):
        row["macro_f1"], row["confusion"] = macro_f1(confusion), confusion


def mean_length(attempts: Iterable[Attempt]) -> float:
    """The characters in an open answer."""
    return _mean((a, len(a.answer)) for a in attempts if is_prose(a.problem) and a.answer is not None)


def _marks(attempts: Iterable[Attempt], missing: float) -> dict[str, float]:
    return by_problem((each.problem.id, missing if each.mark is None else each.mark) for each in attempts)


def paired_gain(attempts: Sequence[Attempt], baseline: Sequence[Attempt]) -> PairedGain | None:
    """Nothing is gained on a judgement that the baseline lacks, and the interval holds whatever it may be."""
    low, high, other_low, other_high = (
        _marks(each, fill) for each in (attempts, baseline) for fill in (0, 1)
    )
    worst = {id: low[id] - other_high[id] for id in low}
    best = {id: high[id] - other_low[id] for id in low}
    gains = [min(low[id] - other_low[id], max(0, worst[id])) for id in low]
    if (error := stderr(gains)) is None:
        return None
    interval = student(worst, best, floor=-1)
    return {"n": len(gains), "difference": fmean(gains), "stderr": error, "interval": interval}
