"""How much of the replies' variance belongs to the item, and so is shared by a whole team."""

from dataclasses import dataclass

import numpy as np

from ..stats import Array, Bootstrap, ratio
from .samples import Samples


@dataclass(frozen=True)
class Variance:
    """Draws of a one-way analysis of variance, in which every item with two values weighs the same."""

    mean: Array
    between: Array
    within: Array
    item_square: Array
    """The mean square of the items' true means: for log errors, the squared item bias."""

    @property
    def icc(self) -> Array:
        """The intraclass correlation ρ."""  # noqa: RUF002
        return ratio(self.between, self.between + self.within)

    def n_eff(self, sizes: Array) -> Array:
        """How many independent members a team of each size is worth."""
        return np.where(sizes == 1, 1, sizes / (1 + (sizes - 1) * self.icc[:, None]))


def item_moments(samples: Samples, values: Array) -> tuple[Array, Array, Array]:
    """Each item's count, mean and unbiased variance over the values that are not NaN."""
    count, mean = np.bincount(samples.item, ~np.isnan(values)), samples.item_means(values)
    squares = samples.item_means((values - mean[samples.item]) ** 2)
    return count, mean, ratio(squares * count, count - 1)


def variance(samples: Samples, values: Array, bootstrap: Bootstrap) -> Variance:
    count, means, spread = item_moments(samples, values)
    means = np.where(count > 1, means, np.nan)
    mean, square, within, noise = map(bootstrap.mean, (means, means**2, spread, ratio(spread, count)))
    items = bootstrap.sum(count > 1)
    between = ratio((square - mean**2) * items, items - 1) - noise
    # Either can come out below zero by chance, which no variance is.
    return Variance(mean, np.maximum(between, 0), within, np.maximum(square - noise, 0))
