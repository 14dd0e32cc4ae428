"""Everything that a set of samples says about team size."""

from functools import partial

import numpy as np

from ..stats import RESAMPLES, Array, Bootstrap, Findings, by_size, figures
from .advice import advise
from .agreement import Variance, variance
from .curves import observed, pilot_check, predicted
from .estimates import estimate_findings
from .mixed import mixed_findings
from .samples import BLANK, RIGHT, Samples
from .stopping import adaptive_findings
from .votes import LARGEST, answer_counts, subset_pass, whole_vote

_PILOT_RESAMPLES = 300
"""Fewer than usual, because each is a refit for each pilot."""
_FEWEST_TO_PREDICT = 3
"""Two samples never outvote each other, so they say nothing about what a vote gains."""


def analyse(
    samples: Samples, largest: int | None = None, margin: float = 0.01, resamples: int = RESAMPLES
) -> Findings:
    """An item's replies are one pool, whichever model gave them. `by_model` has each model's own."""
    largest = largest or min(max(30, samples.usual_depth), LARGEST)
    sizes, bootstrap = np.arange(1, largest + 1), Bootstrap(samples.items, resamples)
    right, log_error = samples.answer == RIGHT, samples.log_error
    parts = variance(samples, right if log_error is None else log_error, bootstrap)
    accuracy = bootstrap.mean(samples.item_means(right))
    members = [figures(accuracy=draws) for draws in bootstrap.mean(samples.model_means(right)).T]
    counted = samples.tokens[~np.isnan(samples.tokens)]
    found = {
        "combined_by": "plurality" if log_error is None else "geometric_mean",
        "items": samples.items,
        "replies": len(right),
        "replies_per_item": [int(samples.depth.min()), int(samples.depth.max())],
        "unanswered": float((samples.answer == BLANK).mean()),
        "tokens_per_reply": float(counted.mean()) if len(counted) else None,
        "members": {name: row["accuracy"] for name, row in zip(samples.models, members, strict=True)},
        "member_intervals": {
            name: row["accuracy_interval"] for name, row in zip(samples.models, members, strict=True)
        },
        **figures(accuracy=accuracy, icc=parts.icc),
        "sizes": _sizes(samples, sizes[: samples.usual_depth], parts, bootstrap),
    }
    if log_error is not None:
        found["estimates"] = estimate_findings(samples, log_error, sizes, bootstrap)
    elif samples.usual_depth > 1:
        found |= _bound(samples, accuracy, parts, bootstrap)
    if len(samples.models) > 1:
        each = (samples.where(samples.model == model) for model in range(len(samples.models)))
        found["mixed"] = mixed_findings(samples, resamples)
        found["by_model"] = {
            own.models[0]: analyse(own, largest, margin, resamples) for own in each if own.usual_depth > 1
        }
    elif samples.usual_depth >= _FEWEST_TO_PREDICT:
        forecast = predicted(samples, sizes, bootstrap)
        found |= figures(modal_accuracy=forecast[:, -1])
        found["advice"] = advise(
            forecast[:, :-1], sizes, found["tokens_per_reply"], margin, found["combined_by"]
        )
        found["pilot"] = pilot_check(samples, sizes, min(resamples, _PILOT_RESAMPLES))
        if log_error is None:
            found["adaptive"] = adaptive_findings(samples, largest, bootstrap)
    return found


def _sizes(samples: Samples, sizes: Array, parts: Variance, bootstrap: Bootstrap) -> list[Findings]:
    vote = bootstrap.mean(observed(samples, sizes))
    some = bootstrap.mean(samples.for_each_item(samples.answer, partial(subset_pass, sizes=sizes)))
    rows = by_size(sizes, vote=vote, pass_at_n=some, process_loss=some - vote, n_eff=parts.n_eff(sizes))
    return [row | {"items": int((samples.depth >= row["n"]).sum())} for row in rows]


def _bound(samples: Samples, accuracy: Array, parts: Variance, bootstrap: Bootstrap) -> Findings:
    """The most that a majority can gain, beside what the majority and the plurality of all replies do."""
    share = samples.item_means(samples.answer == RIGHT)
    majority = bootstrap.mean((share > 0.5) + (share == 0.5) / 2)
    plurality = samples.for_each_item(samples.answer, lambda table: whole_vote(answer_counts(table)))
    return figures(
        bound=2 * accuracy * (1 - accuracy) * (1 - parts.icc),
        majority_gain=majority - accuracy,
        plurality_gain=bootstrap.mean(plurality) - accuracy,
    )
