"""Attribution on texts that the classifier has not seen, and the controls that go with it."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ...agents.errors import InputError
from ..stats import Array, Statistic
from .classifier import Classifier
from .corpus import FOLDS, Corpus, Text
from .features import extract
from .results import CrossValidation, HeldOutScore, LearningPoint, Scorecard
from .scoring import macro_f1, scorecard

_SHARES = (0.1, 0.2, 0.4, 0.7)
_LEVEL = 0.95
"""The curve has levelled off where it reaches this much of its last margin over chance."""


def train(corpus: Corpus, rows: Array | None = None) -> Classifier:
    rows = np.arange(len(corpus.texts)) if rows is None else rows
    return Classifier.fit(corpus.features[rows], corpus.author[rows], corpus.question[rows], corpus.authors)


def guesses(corpus: Corpus, usable: Array | None = None) -> Array:
    """Each text's author, as guessed by a classifier trained on the `usable` texts of the other folds."""
    guess = np.zeros_like(corpus.author)

    def fill(fold: int) -> None:
        inside = corpus.fold == fold
        if len(rows := np.flatnonzero(~inside if usable is None else ~inside & usable)):
            guess[inside] = train(corpus, rows).scores(corpus.features[np.flatnonzero(inside)]).argmax(axis=1)

    with ThreadPoolExecutor(os.cpu_count()) as threads:  # Sparse products release the interpreter's lock.
        list(threads.map(fill, np.unique(corpus.fold)))
    return guess


def cross_validate(corpus: Corpus, usable: Array | None = None) -> CrossValidation:
    guess = guesses(corpus, usable)
    return CrossValidation(macro_f1(corpus.author, guess, corpus.question, len(corpus.authors)))


def run_folds(corpus: Corpus) -> Array | None:
    """Folds that split the samples and share the questions. None unless every author has several samples."""
    return corpus.run % FOLDS if len(set(corpus.author[corpus.run > 0])) == len(corpus.authors) else None


def run_disjoint(corpus: Corpus) -> CrossValidation | None:
    return None if (fold := run_folds(corpus)) is None else cross_validate(replace(corpus, fold=fold))


def shuffled(corpus: Corpus, seed: int) -> CrossValidation:
    return cross_validate(replace(corpus, author=np.random.default_rng(seed).permutation(corpus.author)))


def learning_curve(corpus: Corpus, whole: Statistic) -> list[LearningPoint]:
    """Macro F1 on the same folds, from nested shares of the training questions. `whole` is the last point."""
    questions = corpus.question.max() + 1
    points = [
        LearningPoint(share, cross_validate(corpus, corpus.question < round(share * questions)).macro_f1)
        for share in _SHARES
        if round(share * questions) >= 2
    ]
    return [*points, LearningPoint(1.0, whole)]


def knee(curve: Sequence[LearningPoint], chance: float) -> float | None:
    """The share from which the curve stays level. None if it still climbs, or never rose above chance."""
    *earlier, last = curve
    if last.macro_f1.low <= chance:
        return None
    level = None
    for point in reversed(earlier):
        if point.macro_f1.value - chance < _LEVEL * (last.macro_f1.value - chance):
            break
        level = point.share
    return level


def untrained(corpus: Corpus, texts: Sequence[Text]) -> list[Text]:
    """Further texts, less those on a question that the corpus has."""
    trained = {text.question for text in corpus.texts}
    if not (fresh := [text for text in texts if text.question not in trained]):
        raise InputError("The held-out set has no question that is not also in the training set.")
    if strangers := sorted({text.author for text in fresh} - {*corpus.authors}):
        raise InputError(f"The held-out author '{strangers[0]}' is not in the training set. See --unknown.")
    return fresh


def score_texts(corpus: Corpus, texts: Sequence[Text], guess: Array) -> Scorecard:
    """The scorecard for guesses at texts from outside the corpus."""
    truth = np.array([corpus.authors.index(text.author) for text in texts])
    question = np.array([text.question for text in texts])
    return scorecard(truth, guess, question, corpus.authors)


def held_out(corpus: Corpus, classifier: Classifier, texts: Sequence[Text]) -> HeldOutScore:
    fresh = untrained(corpus, texts)
    guess = classifier.scores(extract([text.text for text in fresh])).argmax(axis=1)
    return HeldOutScore(left_out=len(texts) - len(fresh), card=score_texts(corpus, fresh, guess))
