"""Estimates, which a team combines by geometric mean: the mean of their log errors."""

from itertools import combinations

import numpy as np
from scipy.special import ndtr

from ..stats import Array, Bootstrap, Findings, by_size, figures, ratio
from .agreement import item_moments, variance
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


def estimate_findings(samples: Samples, log_error: Array, sizes: Array, bootstrap: Bootstrap) -> Findings:
    parts = variance(samples, log_error, bootstrap)
    drawn = sizes[sizes <= samples.usual_depth]
    return {
        **figures(
            within_ten=bootstrap.mean(samples.item_means(within_ten(log_error))),
            log_error=bootstrap.mean(samples.item_means(clipped(log_error))),
            bias=bootstrap.mean(samples.item_means(log_error)),
            bias_share=ratio(parts.item_square, parts.item_square + parts.within),
        ),
        "mse": by_size(sizes, mse=parts.item_square[:, None] + parts.within[:, None] / sizes),
        "log_errors": by_size(drawn, log_error=bootstrap.mean(subset_scores(samples, log_error, drawn)[1])),
        "bias_correlations": _bias_correlations(samples, log_error, bootstrap),
    }


def _bias_correlations(samples: Samples, log_error: Array, bootstrap: Bootstrap) -> list[Findings]:
    """For each two models, the correlation over items of their mean log errors."""
    means, rows = samples.model_means(log_error), []
    for first, second in combinations(range(len(samples.models)), 2):
        a, b = np.where(np.isnan(means[:, first] + means[:, second]), np.nan, means[:, [first, second]].T)
        ea, eb, eaa, ebb, eab = map(bootstrap.mean, (a, b, a * a, b * b, a * b))
        correlation = ratio(eab - ea * eb, np.sqrt(np.abs((eaa - ea**2) * (ebb - eb**2))))
        rows.append(
            {"models": [samples.models[first], samples.models[second]], **figures(correlation=correlation)}
        )
    return rows
