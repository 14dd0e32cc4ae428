"""The exact chance that a team is right, over every team that could be drawn.

An item's answers are an urn: a row of counts, with the right answer first, then the blanks, then each wrong
answer. A blank takes a seat and gets no vote, and a tie is drawn by lot, as in a debate.
"""

import numpy as np
from numpy.polynomial.legendre import leggauss

from ..stats import Array, ratio
from .samples import BLANK, RIGHT

LARGEST = 100
"""The largest team whose ways of being drawn fit in a float."""
_CHUNK = 1024


def answer_counts(answers: Array) -> Array:
    """For each row of answers, how often each occurs. Blanks come first, and then the right answer."""
    rows, width = len(answers), max(int(answers.max()), RIGHT) - BLANK + 1
    cells = np.arange(rows)[:, None] * width + answers - BLANK
    return np.bincount(cells.ravel(), minlength=rows * width).reshape(rows, width)


def urns(answers: Array) -> tuple[Array, Array]:
    """The distinct urns among rows of answers, and which of them each row is."""
    counts = answer_counts(answers)
    wrong = -np.sort(-counts[:, 2:], axis=1)
    rows = np.column_stack([counts[:, 1], counts[:, 0], wrong[:, wrong.any(axis=0)]])
    return np.unique(rows, axis=0, return_inverse=True)


def _ways(count: Array, total: Array, largest: int, step: int) -> Array:
    """The ways to draw 0 to `largest` balls of one colour, scaled by powers of `total` to stay finite."""
    drawn = np.arange(largest)
    factors = np.maximum(count[:, None] + step * drawn, 0) / (drawn + 1) / np.maximum(total, 1)[:, None]
    return np.column_stack([np.ones(len(count)), np.cumprod(factors, axis=1)])


def plurality_chance(urn: Array, largest: int, step: int = -1) -> Array:
    """For each urn, the chance that the right answer wins among 1 to `largest` draws.

    A draw changes its colour's count by `step`: -1 draws without replacement, and 1 is Pólya's urn.
    """
    total = urn.sum(axis=1)
    right, blank, *wrong = (_ways(count, total, largest, step) for count in urn.T)
    wins = np.zeros_like(right)
    for votes in range(1, largest + 1):
        rows, seats = np.flatnonzero(right[:, votes]), largest - votes
        # A tie with t rivals is won 1/(t+1) of the time, which is the integral of y^t from 0 to 1.
        nodes, weights = leggauss(min(len(wrong), seats // votes) // 2 + 1)
        # The coefficient of x^s counts the ways to fill s further seats with no rival above `votes`.
        others = np.repeat(blank[rows, None, : seats + 1], len(nodes), axis=1)
        for rival in (ways[rows] for ways in wrong):
            present = np.flatnonzero(rival[:, 1])
            before = others[present]
            after = before.copy()
            for taken in range(1, min(votes, seats) + 1):
                if not (ways := rival[present, taken, None, None]).any():
                    break
                tied = (nodes[:, None] + 1) / 2 if taken == votes else 1
                after[..., taken:] += before[..., :-taken] * (ways * tied)
            others[present] = after
        wins[rows, votes:] += right[rows, votes, None] * (weights / 2 @ others)
    teams = _ways(total, total, largest, step)
    return (wins / np.where(teams > 0, teams, np.nan))[:, 1:].clip(0, 1)


def subset_vote(answers: Array, sizes: Array) -> Array:
    """Each row's vote accuracy over all its subsets of each size. NaN where it has too few answers."""
    distinct, which = urns(answers)
    chunks = (distinct[start : start + _CHUNK] for start in range(0, len(distinct), _CHUNK))
    largest = min(int(sizes.max()), answers.shape[1])
    chances = np.concatenate([plurality_chance(chunk, largest) for chunk in chunks])
    return np.where(sizes <= largest, chances[:, np.minimum(sizes, largest) - 1], np.nan)[which]


def subset_pass(answers: Array, sizes: Array) -> Array:
    """Each row's share of subsets that hold a right answer. NaN where it has too few answers."""
    drawn = np.arange(sizes.max())
    left = np.maximum(answers.shape[1] - drawn, 0)
    misses = np.maximum((answers != RIGHT).sum(axis=1, keepdims=True) - drawn, 0)
    return 1 - np.cumprod(ratio(misses, left), axis=1)[:, sizes - 1]


def whole_vote(counts: Array) -> Array:
    """The chance that the right answer wins in each row of `answer_counts`."""
    votes = counts[:, 1:]
    leading = (votes == votes.max(axis=1, keepdims=True)) & (votes > 0)
    return leading[:, 0] / np.maximum(leading.sum(axis=1), 1)
