"""The `unknown` class: learnt from some authors, and tested on one that the classifier never saw."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np

from .corpus import Corpus
from .results import OpenWorld, StrangerTrial
from .scoring import macro_f1
from .validation import guesses

UNKNOWN = "unknown"
_MOST_TRIALS = 8


def pooled(corpus: Corpus, unknown: Collection[str]) -> Corpus:
    """The corpus with some authors merged into one, which comes last."""
    if not unknown:
        return corpus
    known = [name for name in corpus.authors if name not in unknown and name != UNKNOWN]
    index = np.array([known.index(name) if name in known else len(known) for name in corpus.authors])
    return replace(corpus, authors=[*known, UNKNOWN], author=index[corpus.author])


def open_world(corpus: Corpus, unknown: Collection[str] = ()) -> OpenWorld | None:
    """None where there are too few authors for one to be a stranger while another stands for `unknown`."""
    trials = [_trial(corpus, stranger, pool) for stranger, pool in _casts(corpus.authors, sorted(unknown))]
    if not trials:
        return None
    return OpenWorld(
        macro_f1=fmean(trial.macro_f1.value for trial in trials),
        stranger_recall=fmean(trial.stranger_recall for trial in trials),
        false_unknown=fmean(trial.false_unknown for trial in trials),
        trials=trials,
    )


def _casts(authors: list[str], unknown: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each stranger, with the authors that `unknown` is learnt from."""
    ring = unknown or authors
    size = len(unknown) - 1 if unknown else (len(authors) - 2) // 2
    for seat, stranger in enumerate(ring[:_MOST_TRIALS] if size > 0 else ()):
        yield stranger, (ring * 2)[seat + 1 : seat + 1 + size]


def _trial(corpus: Corpus, stranger: str, pool: list[str]) -> StrangerTrial:
    merged = pooled(corpus, [stranger, *pool])
    last = len(merged.authors) - 1
    strange, known = corpus.author == corpus.authors.index(stranger), merged.author < last
    guess, tested = guesses(merged, ~strange), strange | known
    return StrangerTrial(
        stranger=stranger,
        unknown_from=pool,
        macro_f1=macro_f1(merged.author[tested], guess[tested], merged.question[tested], last + 1),
        stranger_recall=float(np.mean(guess[strange] == last)),
        false_unknown=float(np.mean(guess[known] == last)),
    )
