"""Means over problems, with 95% intervals. A problem's samples are averaged first, which clusters errors."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import sqrt
from statistics import NormalDist, fmean, stdev

_Z = NormalDist().inv_cdf(0.975)


def by_problem(values: Iterable[tuple[str, float]]) -> dict[str, float]:
    """The mean of each problem's values, by its id."""
    samples: dict[str, list[float]] = defaultdict(list)
    for id, value in values:
        samples[id].append(value)
    return {id: fmean(each) for id, each in samples.items()}


def stderr(values: Sequence[float]) -> float | None:
    return stdev(values) / sqrt(len(values)) if len(values) > 1 else None


def wilson(values: Sequence[float]) -> tuple[float, float]:
    """It stays wide at 0 of n, where the standard error is 0."""
    share, pull = fmean(values), _Z**2 / len(values)
    reach = sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (min(1, max(0, (share + pull / 2 + side * reach) / (1 + pull))) for side in (-1, 1))
    return low, high


def student(worst: Mapping[str, float], best: Mapping[str, float], floor: float) -> list[float]:
    """By Student's t, for values from `floor` to 1 of which some are known only to lie between two bounds."""
    from scipy.special import stdtrit

    def end(values: list[float], side: int) -> float:
        spread = stderr(values)
        reach = float(stdtrit(len(values) - 1, 0.975)) * spread if spread else unseen_share(len(values))
        return min(1, max(floor, fmean(values) + side * reach))

    return [end(list(worst.values()), -1), end(list(best.values()), 1)]


def unseen_share(problems: int) -> float:
    """The share that may differ, at 95%, when none of these did. Their spread alone would claim certainty."""
    return min(1, 3 / problems)
