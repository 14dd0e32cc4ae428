"""How good a set of guesses is."""

from collections.abc import Sequence

import numpy as np

from ..stats import Array, Bootstrap, Statistic, ratio
from .results import AuthorScore, Scorecard


def f1_draws(truth: Array, guess: Array, question: Array, authors: int) -> Array:
    """Draws by authors. Questions are resampled, because the texts on one question are alike."""
    question = np.unique(question, return_inverse=True)[1]
    hits, mentions = np.zeros((2, question.max() + 1, authors))
    np.add.at(hits, (question, truth), truth == guess)
    np.add.at(mentions, (question, truth), 1)
    np.add.at(mentions, (question, guess), 1)
    bootstrap = Bootstrap(len(hits))
    return np.nan_to_num(ratio(2 * bootstrap.sum(hits), bootstrap.sum(mentions)))


def macro_f1(truth: Array, guess: Array, question: Array, authors: int) -> Statistic:
    """The mean F1 of the authors who wrote any of the texts, with its interval."""
    return Statistic.of(f1_draws(truth, guess, question, authors)[:, np.unique(truth)].mean(axis=1))


def scorecard(truth: Array, guess: Array, question: Array, authors: Sequence[str]) -> Scorecard:
    confusion = np.zeros((len(authors), len(authors)), int)
    np.add.at(confusion, (truth, guess), 1)
    hits, written, guessed = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    return Scorecard(
        texts=len(truth),
        macro_f1=macro_f1(truth, guess, question, len(authors)),
        accuracy=float(np.mean(truth == guess)),
        per_class={
            name: AuthorScore(
                f1=float(2 * hits[i] / (written[i] + guessed[i])),
                precision=float(hits[i] / max(guessed[i], 1)),
                recall=float(hits[i] / written[i]),
                texts=int(written[i]),
            )
            for i, name in enumerate(authors)
            if written[i]
        },
        confusion={
            name: dict(zip(authors, row, strict=True))
            for name, row in zip(authors, confusion.tolist(), strict=True)
        },
    )
