"""Whether a newly trained model is at least as good as the one before it."""

from statistics import fmean
from typing import TypedDict

from ...agents.wording import counted
from .marks import Metric
from .summary import Attempts, against_the_verdict, on_shared_problems, paired_gain


class GuardResult(TypedDict):
    model: str
    against: str | None
    """The stage before. For the first there is none, and one agent is compared instead."""
    metric: Metric
    n: int
    score: float | None
    score_before: float | None
    interval: list[float] | None
    """Of the paired difference."""
    kept: bool


def compare_models(model: str, against: str | None, attempts: Attempts, metric: Metric) -> GuardResult:
    """`attempts` has `new`, `old` and, where there is no gold, the `debate`. A tie goes to the new model."""
    marked = against_the_verdict(attempts) if metric == "agreement" else attempts
    shared = on_shared_problems(
        {side: [each for each in marked.get(side, ()) if each.mark is not None] for side in ("new", "old")}
    )
    new, old = (shared.get(side, ()) if len(shared) == 2 else () for side in ("new", "old"))
    score, before = (fmean(each.mark or 0 for each in side) if side else None for side in (new, old))
    gain = paired_gain(new, old)
    return GuardResult(
        model=model,
        against=against,
        metric=metric,
        n=len(new),
        score=score,
        score_before=before,
        interval=gain and gain["interval"],
        kept=against is None or (score or 0) >= (before or 0),
    )


def describe_guard(result: GuardResult) -> str:
    model, against = result["model"], result["against"]
    score, before = result["score"], result["score_before"]
    if score is None or before is None:
        return f"{model} is kept unchecked, because no kept-back problem could be marked."
    measure = "agreement with the team" if result["metric"] == "agreement" else "score"
    low, high = (100 * end for end in result["interval"] or (-1, 1))
    figures = (
        f"its {measure} is {score:.1%} against {before:.1%} for {against or 'one agent'}, on "
        f"{counted(result['n'], 'problem')} (a difference of {low:+.1f} to {high:+.1f} points)"
    )
    if not result["kept"]:
        return f"{model} is set aside, and the run goes on with {against}: {figures}."
    if score < before:
        return f"{model} is worse than one agent, and is kept only as the first trained model: {figures}."
    return f"{model} is kept: {figures}."
