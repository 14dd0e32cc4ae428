"""What a vote would gain from more samples than were drawn.

Five samples cannot say which answer thirty would pick on one item, but many items together say how common
each sort of item is. A sort is a Dirichlet distribution over an item's answer probabilities, and so a Pólya
urn. The sorts' shares are fitted by maximum likelihood, and each sort's vote curve is known exactly.
"""

from functools import cache
from itertools import product

import numpy as np
from scipy import sparse
from scipy.special import gammainc, gammaincinv, gammaln

from ..stats import Array, Bootstrap
from .samples import Samples
from .votes import plurality_chance, urns

_SORTS = np.array(
    [
        (weight * right, weight * (1 - right) * blank, weight * (1 - right) * (1 - blank), rivals)
        for weight, right, blank, rivals in product(
            (0.7, 2.5, 8, 60),
            (0.01, 0.08, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 0.99),
            (0.001, 0.3, 0.9),
            (1, 3, 24),
        )
    ]
)
"""The weight of the right answer, of a blank, and of the wrong answers, and how many of those share it."""
_FITTED_SAMPLES = 8
"""More samples of an item than this would make too many distinct urns to refit for every resample."""
_STEPS = 400


@cache
def _curves(largest: int) -> Array:
    """Each sort's vote accuracy at sizes 1 to `largest`, and last without limit."""
    right, blank, wrong, rivals = _SORTS.T
    each = np.where(np.arange(rivals.max()) < rivals[:, None], (wrong / rivals)[:, None], 0)
    finite = plurality_chance(np.column_stack([right, blank, each]), largest, step=1)
    # A Dirichlet draw is a set of gamma variates, and the right answer is the mode when its is the largest.
    quantiles = gammaincinv(right[:, None], (np.arange(200) + 0.5) / 200)
    modal = (gammainc((wrong / rivals)[:, None], quantiles) ** rivals[:, None]).mean(axis=1)
    return np.column_stack([finite, modal])


def _likelihood(urn: Array) -> Array:
    """The chance of each urn under each sort, up to a factor for each urn."""
    right, blank, wrong, rivals = _SORTS.T

    def rising(weight: Array, count: Array) -> Array:
        return gammaln(weight + count[:, None]) - gammaln(weight)

    log = rising(right, urn[:, 0]) + rising(blank, urn[:, 1]) - rising(right + blank + wrong, urn.sum(axis=1))
    chance = np.exp(log + sum(rising(wrong / rivals, count) for count in urn[:, 2:].T))
    for seen, count in enumerate(urn[:, 2:].T):  # Any rival not yet seen could be the next wrong answer.
        chance *= np.where(count[:, None] > 0, np.maximum(rivals - seen, 0), 1)
    return chance / chance.max(axis=1, keepdims=True)


def vote_gain(samples: Samples, sizes: Array, bootstrap: Bootstrap) -> Array:
    """Draws of the accuracy gained from each item's own depth to each size, and last to an endless team."""
    likelihoods, counts, depths = [], [], []
    for items, answers in samples.tables(samples.answer):
        distinct, which = urns(answers[:, :_FITTED_SAMPLES])
        is_urn = sparse.csr_array((np.ones(len(items)), (items, which)), (samples.items, len(distinct)))
        likelihoods.append(_likelihood(distinct))
        counts.append(bootstrap.sum(is_urn))
        depths += [answers.shape[1]] * len(distinct)
    likelihood, count, depth = np.vstack(likelihoods), np.hstack(counts), np.array(depths)
    count /= count.sum(axis=1, keepdims=True)
    share = _fit(likelihood, count)
    responsibility = count / (share @ likelihood.T)
    curves, gain = _curves(int(sizes.max())), np.zeros((len(count), len(sizes) + 1))
    for own in np.unique(depth):
        sorts = share * (responsibility[:, depth == own] @ likelihood[depth == own])
        ahead = curves[:, [*(sizes - 1), -1]] - curves[:, min(own, sizes.max()) - 1, None]
        gain += sorts @ (ahead * np.append(sizes > own, True))
    return gain


def _fit(likelihood: Array, count: Array) -> Array:
    """The sorts' shares, by expectation-maximisation for every draw at once."""
    likelihood, which = np.unique(likelihood, axis=0, return_inverse=True)
    count = count @ np.eye(len(likelihood))[which]
    share = np.full((len(count), len(_SORTS)), 1 / len(_SORTS))
    for step in range(1, _STEPS + 1):
        change = (count / (share @ likelihood.T)) @ likelihood
        share *= change
        if step % 2:  # Double steps converge faster, and the plain ones between stop them from swinging.
            share *= change
        share += 1e-100  # Clear of the subnormal numbers, which are slow.
    return share
