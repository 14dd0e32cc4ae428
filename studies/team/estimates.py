"""Estimates, which a team combines by geometric mean: the mean of their log errors."""

from itertools import combinations

import numpy as np
from scipy.special import ndtr

from ..stats import Array, Bootstrap, Statistic, ratio
from .agreement import item_moments, variance
from .results import BiasCorrelation, ClippedError, EstimateErrors, SquaredError
from .samples import Samples

CLIP = 3
"""Orders of magnitude, past which a wrong estimate is no worse."""


def within_ten(log_error: Array) -> Array:
    """A team with no usable estimate is wrong."""
    return np.abs(log_error) <= 1 + 1e-9


def clipped(log_error: Array) -> Array:
    """A team with no usable estimate is as wrong as can be."""
    return np.fmin(np.abs(log_error), CLIP)


def running_mean(log_errors: Array) -> Array:
    """The log error of the team made of the first 1, 2, 3, ... columns."""
    return ratio(np.nancumsum(log_errors, axis=-1), np.cumsum(~np.isnan(log_errors), axis=-1))


def subset_scores(samples: Samples, log_error: Array, sizes: Array) -> tuple[Array, Array]:
    """Each item's share within a factor of ten and its clipped error, over random subsets of each size."""

    def measure(table: Array) -> Array:
        total, orders = np.zeros((len(table), 2, len(sizes))), 0
        for shuffled in samples.shuffles(table):
            teams = running_mean(shuffled)[:, np.minimum(sizes, table.shape[1]) - 1]
            total += np.stack([within_ten(teams), clipped(teams)], axis=1)
            orders += 1
        return np.where(sizes <= table.shape[1], total / orders, np.nan)

    scores = samples.for_each_item(log_error, measure)
    return scores[:, 0], scores[:, 1]


def mean_gain(samples: Samples, log_error: Array, sizes: Array, bootstrap: Bootstrap) -> Array:
    """As `vote_gain`, for the share within a factor of ten, if each item's log errors are normal."""
    parts = variance(samples, log_error, Bootstrap(samples.items, resamples=0))
    count, mean, spread = item_moments(samples, log_error)
    noise = ratio(spread, count)
    # Sample means are more spread out than the biases behind them, so shrink them to the biases' variance.
    bias = parts.mean + (mean - parts.mean) * np.sqrt(ratio(parts.between, parts.between + noise))

    def chance(team: Array) -> Array:
        deviation = np.sqrt((noise * samples.depth)[:, None] / team) + 1e-9
        return ndtr((1 - bias[:, None]) / deviation) - ndtr((-1 - bias[:, None]) / deviation)

    own = samples.depth[:, None]
    return bootstrap.mean(np.nan_to_num(chance(np.maximum(np.append(sizes, np.inf), own)) - chance(own)))


def estimate_findings(
    samples: Samples, log_error: Array, sizes: Array, bootstrap: Bootstrap
) -> EstimateErrors:
    parts = variance(samples, log_error, bootstrap)
    drawn = sizes[sizes <= samples.usual_depth]
    mse = parts.item_square[:, None] + parts.within[:, None] / sizes
    errors = bootstrap.mean(subset_scores(samples, log_error, drawn)[1])
    return EstimateErrors(
        within_ten=Statistic.of(bootstrap.mean(samples.item_means(within_ten(log_error)))),
        log_error=Statistic.of(bootstrap.mean(samples.item_means(clipped(log_error)))),
        bias=Statistic.of(bootstrap.mean(samples.item_means(log_error))),
        bias_share=Statistic.of(ratio(parts.item_square, parts.item_square + parts.within)),
        mse=list(map(SquaredError, sizes.tolist(), Statistic.by_column(mse))),
        log_errors=list(map(ClippedError, drawn.tolist(), Statistic.by_column(errors))),
        bias_correlations=_bias_correlations(samples, log_error, bootstrap),
    )


def _bias_correlations(samples: Samples, log_error: Array, bootstrap: Bootstrap) -> list[BiasCorrelation]:
    """For each two models, the correlation over items of their mean log errors."""
    means, rows = samples.model_means(log_error), []
    for first, second in combinations(range(len(samples.models)), 2):
        a, b = np.where(np.isnan(means[:, first] + means[:, second]), np.nan, means[:, [first, second]].T)
        ea, eb, eaa, ebb, eab = map(bootstrap.mean, (a, b, a * a, b * b, a * b))
        correlation = ratio(eab - ea * eb, np.sqrt(np.abs((eaa - ea**2) * (ebb - eb**2))))
        rows.append(
            BiasCorrelation((samples.models[first], samples.models[second]), Statistic.of(correlation))
        )
    return rows
