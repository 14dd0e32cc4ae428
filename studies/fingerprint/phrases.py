"""The phrases that give each author away."""

import numpy as np
from scipy.special import rel_entr

from ..stats import Array
from .corpus import Corpus
from .features import LONGEST_PHRASE, TOKEN, VIEWS, in_view, ngrams, readable, view_of
from .results import GiveAway

_MOST = 8
_CANDIDATES = 200
_AS_OFTEN = 2
"""A phrase that others use nearly as much gives little away, however sure the difference."""
_SAME_HABIT = 0.6
"""Two phrases are one habit when they appear together this often."""


def give_aways(corpus: Corpus) -> dict[str, list[GiveAway]]:
    """Phrases by G-test, with the share of the author's questions, and of the others', that have each."""
    # Repeated samples are no fresh evidence, so an author's texts on one question count once.
    _, first, group = np.unique(
        corpus.question * len(corpus.authors) + corpus.author, return_index=True, return_inverse=True
    )
    present, author = corpus.features.by_group(group), corpus.author[first]
    everywhere = present.sum(axis=0)
    words = view_of(corpus.features.keys) == list(VIEWS).index("words")
    columns = np.flatnonzero(words & (everywhere >= 3))
    present, everywhere = present[:, columns].tocsc(), everywhere[columns]
    # Chance passes this bar about once in twenty tables, however many phrases are tried.
    bar = 2 * np.log(20 * max(len(columns), 1) * len(corpus.authors))
    found: dict[str, list[GiveAway]] = {}
    for index, name in enumerate(corpus.authors):
        own, overall = author == index, everywhere / len(author)
        count = own.astype(float) @ present
        share, others = count / own.sum(), (everywhere - count) / (~own).sum()
        g = 2 * (own.sum() * _divergence(share, overall) + (~own).sum() * _divergence(others, overall))
        telling = np.flatnonzero((share > _AS_OFTEN * others) & (g > bar))
        spelt = {
            column: _spell(corpus, int(columns[column]), index)
            for column in telling[np.argsort(-g[telling])][:_CANDIDATES]
        }
        habits: list[set[int]] = []
        found[name] = []
        for column in sorted(spelt, key=lambda column: (-g[column], -len(spelt[column]))):
            users = set(present.indices[present.indptr[column] : present.indptr[column + 1]])
            repeated = any(len(users & habit) > _SAME_HABIT * len(users | habit) for habit in habits)
            if spelt[column] and not repeated and len(habits) < _MOST:
                habits.append(users)
                found[name].append(GiveAway(spelt[column], float(share[column]), float(others[column])))
    return found


def _divergence(share: Array, overall: Array) -> Array:
    return rel_entr(share, overall) + rel_entr(1 - share, 1 - overall)


def _spell(corpus: Corpus, column: int, author: int) -> str:
    """The words behind a key, from a text that has it. Empty for a key that marks a text's start or end."""
    features = corpus.features
    for row in np.flatnonzero(corpus.author == author).tolist():
        start, end = features.present.indptr[row : row + 2]
        if column in features.present.indices[start:end]:
            text = readable(corpus.texts[row].text)
            tokens = list(TOKEN.finditer(text))
            for extra, hashes in enumerate(ngrams((token[0] for token in tokens), LONGEST_PHRASE)):
                for at in np.flatnonzero(in_view("words", hashes) == features.keys[column]):
                    return text[tokens[at].start() : tokens[at + extra].end()]
            break
    return ""
