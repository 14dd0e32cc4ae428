"""Accuracy and cost from stored traces. A problem's samples are averaged first, which clusters the errors."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import sqrt
from statistics import NormalDist, fmean, stdev
from typing import NotRequired, TypedDict

from ...agents.debate.trace import Trace
from .tasks import ROUGES, Metric, marks

Measures = dict[str, dict[str, float]]
"""For each measure, its mean on each problem by id."""

BASELINES = ("single", "debate")
_Z = NormalDist().inv_cdf(0.975)


class PairedGain(TypedDict):
    n: int
    difference: float
    stderr: float
    interval: list[float]


class SummaryRow(TypedDict):
    """One method on one task, as `eval/summary.json` stores it. Tokens are means for a problem."""

    task: str
    method: str
    n: int
    accuracy: float | None
    stderr: float | None
    prompt_tokens: float
    completion_tokens: float
    unanswered: float
    truncated: float
    interval: list[float] | None
    metric: Metric
    versus: dict[str, PairedGain]
    unscored: int
    rouge1: NotRequired[float]
    rouge2: NotRequired[float]
    rougeL: NotRequired[float]
    trained_on: NotRequired[int]


def measure(traces: Iterable[Trace], metric: Metric = "accuracy") -> Measures:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trace in traces:
        replies = [turn for turns in trace.rounds for turn in turns] or trace.turns
        values = marks(trace, metric) | {
            "prompt_tokens": trace.prompt_tokens,
            "completion_tokens": trace.completion_tokens,
            "unanswered": 1 if trace.answer is None else 0,
            "truncated": [turn.finish_reason for turn in replies].count("length") / (len(replies) or 1),
        }
        for name, value in values.items():
            samples[name][trace.problem.id].append(value)
    return {name: {id: fmean(values) for id, values in by_id.items()} for name, by_id in samples.items()}


def summarise(
    task: str, traces: Mapping[str, Iterable[Trace]], metric: Metric = "accuracy"
) -> list[SummaryRow]:
    """A row for each method that has traces, compared with the baselines on the problems that they share."""
    measured = {method: found for method, each in traces.items() if (found := measure(each, metric))}
    scores = {method: measures.get("accuracy", {}) for method, measures in measured.items()}
    rows = []
    for method, measures in measured.items():
        values = list(scores[method].values())
        versus = {
            baseline: difference
            for baseline in BASELINES
            if baseline != method and (difference := paired(scores[method], scores.get(baseline, {})))
        }
        means = {name: fmean(by_id.values()) for name, by_id in measures.items()}
        row = SummaryRow(
            task=task,
            method=method,
            n=len(values),
            accuracy=means.get("accuracy"),
            stderr=_stderr(values),
            prompt_tokens=means["prompt_tokens"],
            completion_tokens=means["completion_tokens"],
            unanswered=means["unanswered"],
            truncated=means["truncated"],
            interval=_wilson(values),
            metric=metric,
            versus=versus,
            unscored=len(measures["unanswered"]) - len(values),
        )
        for name in ROUGES:
            if name in means:
                row[name] = means[name]
        rows.append(row)
    return rows


def paired(scores: Mapping[str, float], baseline: Mapping[str, float]) -> PairedGain | None:
    """The mean gain over a baseline, with its 95% interval by Student's t."""
    from scipy.special import stdtrit

    gains = [score - baseline[id] for id, score in scores.items() if id in baseline]
    if (stderr := _stderr(gains)) is None:
        return None
    mean, count = fmean(gains), len(gains)
    reach = float(stdtrit(count - 1, 0.975)) * stderr or unseen_share(count)
    interval = [max(-1, mean - reach), min(1, mean + reach)]
    return {"n": count, "difference": mean, "stderr": stderr, "interval": interval}


def unseen_share(problems: int) -> float:
    """The share that may differ, at 95%, when none of these did. Their spread alone would claim certainty."""
    return min(1, 3 / problems)


def _stderr(values: Sequence[float]) -> float | None:
    return stdev(values) / sqrt(len(values)) if len(values) > 1 else None


def _wilson(values: Sequence[float]) -> list[float] | None:
    """A 95% interval that stays wide at 0 of n, where the standard error is 0."""
    if not values:
        return None
    share, pull = fmean(values), _Z**2 / len(values)
    reach = sqrt(pull * share * (1 - share) + pull**2 / 4)
    return [min(1, max(0, (share + pull / 2 + side * reach) / (1 + pull))) for side in (-1, 1)]
