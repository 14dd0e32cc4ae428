"""Intervals from resampling items.

A statistic is written once, as arithmetic on sums over items. Each sum is an array of draws: the first is
the data's own, and the rest come from resamples. Differences of draws are therefore paired.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]
Findings = dict[str, Any]

RESAMPLES = 1000
_MOST_BLOCKS = 2000


class Bootstrap:
    def __init__(self, items: int, resamples: int = RESAMPLES, seed: int = 0) -> None:
        # Random blocks of independent items are independent too, so a large table resamples those.
        random, blocks = np.random.default_rng(seed), min(items, _MOST_BLOCKS)
        block = random.permutation(items) % blocks
        self._blocks = sparse.csr_array((np.ones(items), (block, np.arange(items))))
        drawn = random.multinomial(blocks, np.full(blocks, 1 / blocks), resamples)
        self._weights = np.vstack([np.ones(blocks), drawn])

    def sum(self, values: Any) -> Array:
        """Draws of the sum over the first axis, which is the items."""
        return self._weights @ (self._blocks @ values)

    def mean(self, values: Array) -> Array:
        """Draws of the mean over the items whose value is not NaN."""
        known = ~np.isnan(values)
        return ratio(self.sum(np.where(known, values, 0)), self.sum(known))


def ratio(above: Any, below: Any) -> Array:
    """A quotient that is NaN, for unknown, wherever the divisor is zero."""
    return above / np.where(np.abs(below) > 1e-12, below, np.nan)


def figures(**draws: Array) -> Findings:
    """Each statistic as `name` and its 95% percentile interval as `name_interval`, or None if undefined."""
    found: Findings = {}
    for name, values in draws.items():
        values = values.round(12) + 0  # Without the residue that makes a zero print as -0.0.
        resampled = values[1:][np.isfinite(values[1:])]
        known = bool(np.isfinite(values[0]))
        found[name] = float(values[0]) if known else None
        enough = known and len(resampled)
        found[f"{name}_interval"] = np.quantile(resampled, [0.025, 0.975]).tolist() if enough else None
    return found


def by_size(sizes: Array, **draws: Array) -> list[Findings]:
    """A row of figures for each team size, from draws with a column for each."""
    return [
        {"n": int(n), **figures(**{name: values[:, column] for name, values in draws.items()})}
        for column, n in enumerate(sizes)
    ]
