"""Intervals from resampling items.

A statistic is written once, as arithmetic on sums over items. Each sum is an array of draws: the first is
the data's own, and the rest come from resamples. Differences of draws are therefore paired.
"""

from dataclasses import dataclass
from math import isfinite, nan
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]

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


@dataclass(frozen=True)
class Statistic:
    """A value with its 95% interval. One that the data leave undefined is NaN, and has no interval."""

    value: float
    interval: tuple[float, float] | None

    @classmethod
    def of(cls, draws: Array) -> Self:
        """The data's own draw, with the percentile interval of the rest."""
        draws = draws.round(12) + 0  # Without the residue that makes a zero print as -0.0.
        if not isfinite(value := float(draws[0])):
            return cls(nan, None)
        if not len(resampled := draws[1:][np.isfinite(draws[1:])]):
            return cls(value, None)
        low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
        return cls(value, (low, high))

    @classmethod
    def by_column(cls, draws: Array) -> list[Self]:
        return [cls.of(column) for column in draws.T]

    @property
    def known(self) -> bool:
        return isfinite(self.value)

    @property
    def low(self) -> float:
        return self.interval[0] if self.interval else nan

    @property
    def high(self) -> float:
        return self.interval[1] if self.interval else nan
