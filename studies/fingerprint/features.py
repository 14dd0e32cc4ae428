"""The marks of style in a text, as hashed keys. Each text is read alone, so no fold learns from another."""

import math
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np
from scipy import sparse

from ..stats import Array

VERSION = 1
"""Raise it when a text's keys change: saved classifiers hold them."""
VIEWS = {"words": 2.0, "skeleton": 2.0, "opening": 0.3, "ending": 0.3, "sentences": 0.3, "measures": 0.3}
"""Each way of looking at a text, with its weight in the similarity of two texts."""
LONGEST_PHRASE = 3

_VIEW_SHIFT = np.uint64(61)
_LONGEST_TEXT = 20_000
# Scripts without spaces are read by the character. Any white space but one space is a token: it is a habit.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
TOKEN = re.compile(rf"[^\W\d_{_UNSPACED}]+|\d+|\s{{2,}}|[^ ]")
_SENTENCE_END = re.compile(r"(?<=[.!?:])\s+|\n+")
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about above across after again against all almost along already also although always among an and
        another answer any are around as at back be because become becomes been before being below between
        both but by can cannot choice correct could describe do does done down due during each either else
        enough etc even every few final find first for from further get give given go had has have he hence
        her here him his how however if in indeed instead into is it its itself last least less let made many
        may me might more moreover most much must my namely need neither never next no none nor not now of off
        often on once one only option options or other others otherwise our out over own part per perhaps
        please question rather refer s same see seems several she should show since so some still step such t
        take than that the their them then there thereby therefore these they think this those though three
        through thus to together too toward two under until up upon us use using very via was we well were
        what when where whereas whether which while who whose why will with within without would yet you
        your""",
    )
)


@dataclass(frozen=True)
class Features:
    keys: Array
    """Sorted. The top bits of a key give its view."""
    present: sparse.csr_array
    """Texts by keys, with a 1 where the text has the key."""

    def __getitem__(self, rows: Array) -> "Features":
        return Features(self.keys, self.present[rows])

    def under(self, keys: Array) -> sparse.csr_array:
        """`present`, with a column for each of some other sorted keys."""
        place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        found = self.present[:, place]
        found.data *= (self.keys[place] == keys)[found.indices]
        return found

    def repeated(self) -> "Features":
        """Without the keys of one text alone. They are most keys, and no classifier would keep them."""
        kept = np.flatnonzero(np.bincount(self.present.indices) > 1)
        return Features(self.keys[kept], self.present[:, kept])

    def by_group(self, group: Array) -> sparse.csr_array:
        """Groups of texts by keys, with a 1 where any text of the group has the key."""
        members = sparse.csr_array((np.ones(len(group), np.float32), (group, np.arange(len(group)))))
        groups = sparse.csr_array(members @ self.present)
        groups.data[:] = 1
        return groups


def extract(texts: Sequence[str]) -> Features:
    rows = [_keys(text) for text in texts]
    keys, columns = np.unique(np.concatenate(rows), return_inverse=True)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return Features(
        keys, sparse.csr_array((np.ones(len(columns), np.float32), columns.astype(np.int32), starts))
    )


def view_of(keys: Array) -> Array:
    return (keys >> _VIEW_SHIFT).astype(np.intp)


def in_view(view: str, hashes: Array) -> Array:
    return hashes >> (np.uint64(64) - _VIEW_SHIFT) | np.uint64(list(VIEWS).index(view)) << _VIEW_SHIFT


def ngrams(tokens: Iterable[str], longest: int = 1) -> list[Array]:
    """For each length from 1, the hash of the n-gram that starts at each token."""
    codes = np.fromiter(map(_code, tokens), np.uint64)
    hashes, found = np.zeros_like(codes), []
    for length in range(1, longest + 1):
        last = codes[length - 1 :]
        hashes = (hashes[: len(last)] + last + np.uint64(length)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
        found.append(hashes)
    return found


def readable(text: str) -> str:
    """The part of a text that counts. White space at its ends comes from the harness, not the author."""
    text, half = text.strip(), _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else text[:half] + text[-half:]


def _keys(text: str) -> Array:
    text = readable(text)
    tokens = TOKEN.findall(text)
    words = ["<start>", *tokens, "<end>"]
    masked = ["<start>", *map(_mask, tokens), "<end>"]
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence]
    views = {
        "words": ngrams(words, LONGEST_PHRASE),
        "skeleton": ngrams((token for token, _ in groupby(masked)), 4),
        "opening": ngrams(words[:9], 3) + ngrams(masked[:9], 3),
        "ending": ngrams(masked[-17:], 4),
        "sentences": ngrams(start for sentence in sentences for start in _starts(sentence)),
        "measures": ngrams(_bands(_measures(text, tokens, sentences))),
    }
    return np.unique(np.concatenate([in_view(view, np.concatenate(found)) for view, found in views.items()]))


@lru_cache(maxsize=1 << 16)
def _code(token: str) -> int:
    return zlib.crc32(_encode(token))


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


@lru_cache(maxsize=1 << 16)
def _mask(token: str) -> str:
    """A token without its subject matter: what is left is grammar, punctuation and layout."""
    if token.isdigit():
        return "0"
    if not token.isalpha() or (token.lower() in _FUNCTION_WORDS and (len(token) > 1 or token.islower())):
        return token
    if not token.isascii():
        return "<foreign>"
    return "<word>" if token[0].islower() else "<Word>" if len(token) > 1 else "<letter>"


def _starts(sentence: str) -> list[str]:
    first = [_mask(t) if len(t) == 1 or t.isdigit() else t for t in TOKEN.findall(sentence[:60])[:3]]
    return [" ".join(first[:length]) for length in (1, 2, 3)]


def _measures(text: str, tokens: Sequence[str], sentences: Sequence[str]) -> list[float]:
    """Length, rhythm and repetition, each on a scale where 1 is a plain difference."""
    words = [token.lower() for token in tokens if token.isalpha()] or [""]
    lengths = [len(sentence) for sentence in sentences] or [0]
    sizes = [len(text), len(lengths), text.count("\n"), text.count("\n\n"), float(np.std(lengths))]
    sizes += [sum(lengths) / len(lengths), lengths[0], lengths[-1], max(lengths)]
    shares = [
        len(set(words)) / len(words),
        sum(1 for word in words if word in _FUNCTION_WORDS) / len(words),
        len(zlib.compress(_encode(text))) / (len(text) + 8),
        len({sentence[:8] for sentence in sentences}) / len(lengths),
    ]
    rates = [
        text.count(",") / len(lengths),
        text.count("(") / len(lengths),
        sum(map(len, words)) / len(words),
    ]
    return [*(1.5 * math.log1p(size) for size in sizes), *(6 * share for share in shares), *rates]


def _bands(measures: Sequence[float]) -> list[str]:
    """Overlapping bands, so that the closer two measures are, the more keys they share."""
    return [
        f"{index} {shift} {math.floor(value + shift / 4)}"
        for index, value in enumerate(measures)
        for shift in range(4)
    ]
