"""Everything that a set of samples says about team size."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..stats import RESAMPLES, Array, Bootstrap, Statistic
from .advice import advise
from .agreement import Variance, variance
from .curves import observed, pilot_check, predicted
from .estimates import estimate_findings
from .mixed import mixed_findings
from .results import SeveralModels, TeamForecast, TeamSize, TeamStudy, VoteGains
from .samples import BLANK, RIGHT, Samples
from .stopping import adaptive_findings
from .votes import LARGEST, answer_counts, subset_pass, whole_vote

_PILOT_RESAMPLES = 300
"""Fewer than usual, because each is a refit for each pilot."""
_FEWEST_TO_PREDICT = 3
"""Two samples never outvote each other, so they say nothing about what a vote gains."""


def analyse(
    samples: Samples, largest: int | None = None, margin: float = 0.01, resamples: int = RESAMPLES
) -> TeamStudy:
    """An item's replies are one pool, whichever model gave them. `by_model` has each model's own."""
    largest = largest or min(max(30, samples.usual_depth), LARGEST)
    sizes, bootstrap = np.arange(1, largest + 1), Bootstrap(samples.items, resamples)
    right, log_error = samples.answer == RIGHT, samples.log_error
    parts = variance(samples, right if log_error is None else log_error, bootstrap)
    accuracy = bootstrap.mean(samples.item_means(right))
    alone = Statistic.by_column(bootstrap.mean(samples.model_means(right)))
    members = dict(zip(samples.models, alone, strict=True))
    counted = samples.tokens[~np.isnan(samples.tokens)]
    found = TeamStudy(
        combined_by="plurality" if log_error is None else "geometric_mean",
        items=samples.items,
        replies=len(right),
        replies_per_item=(int(samples.depth.min()), int(samples.depth.max())),
        unanswered=float((samples.answer == BLANK).mean()),
        tokens_per_reply=float(counted.mean()) if len(counted) else None,
        members={name: member.value for name, member in members.items()},
        member_intervals={name: member.interval for name, member in members.items()},
        accuracy=Statistic.of(accuracy),
        icc=Statistic.of(parts.icc),
        sizes=_sizes(samples, sizes[: samples.usual_depth], parts, bootstrap),
    )
    if log_error is not None:
        found = replace(found, estimates=estimate_findings(samples, log_error, sizes, bootstrap))
    elif samples.usual_depth > 1:
        found = replace(found, gains=_gains(samples, accuracy, parts, bootstrap))
    if len(samples.models) > 1:
        each = (samples.where(samples.model == model) for model in range(len(samples.models)))
        by_model = {
            own.models[0]: analyse(own, largest, margin, resamples) for own in each if own.usual_depth > 1
        }
        return replace(found, models=SeveralModels(mixed_findings(samples, resamples), by_model))
    if samples.usual_depth < _FEWEST_TO_PREDICT:
        return found
    curve = predicted(samples, sizes, bootstrap)
    forecast = TeamForecast(
        modal_accuracy=Statistic.of(curve[:, -1]),
        advice=advise(curve[:, :-1], sizes, found.tokens_per_reply, margin, found.combined_by),
        pilot=pilot_check(samples, sizes, min(resamples, _PILOT_RESAMPLES)),
        adaptive=adaptive_findings(samples, largest, bootstrap) if log_error is None else None,
    )
    return replace(found, forecast=forecast)


def _sizes(samples: Samples, sizes: Array, parts: Variance, bootstrap: Bootstrap) -> list[TeamSize]:
    vote = bootstrap.mean(observed(samples, sizes))
    some = bootstrap.mean(samples.for_each_item(samples.answer, partial(subset_pass, sizes=sizes)))
    n_eff = parts.n_eff(sizes)
    return [
        TeamSize(
            n=n,
            vote=Statistic.of(vote[:, column]),
            pass_at_n=Statistic.of(some[:, column]),
            process_loss=Statistic.of(some[:, column] - vote[:, column]),
            n_eff=Statistic.of(n_eff[:, column]),
            items=int((samples.depth >= n).sum()),
        )
        for column, n in enumerate(sizes.tolist())
    ]


def _gains(samples: Samples, accuracy: Array, parts: Variance, bootstrap: Bootstrap) -> VoteGains:
    share = samples.item_means(samples.answer == RIGHT)
    majority = bootstrap.mean((share > 0.5) + (share == 0.5) / 2)
    plurality = samples.for_each_item(samples.answer, lambda table: whole_vote(answer_counts(table)))
    return VoteGains(
        bound=Statistic.of(2 * accuracy * (1 - accuracy) * (1 - parts.icc)),
        majority_gain=Statistic.of(majority - accuracy),
        plurality_gain=Statistic.of(bootstrap.mean(plurality) - accuracy),
    )
