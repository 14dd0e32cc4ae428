"""Finding a task's labels in a text, whatever their case and whatever joins their words."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""Scripts that put no spaces between words."""
_LETTER = rf"(?:(?![{_UNSPACED}])[^\W\d_]|[\u0300-\u036f\u0900-\u0dff])"
_TOKEN = re.compile(
    rf"(?P<joint>[^\S\n]+|_+|(?<=[^\W_])[-/.:](?={_LETTER})|(?<={_LETTER})-(?=\d))"
    rf"|(?P<number>(?:(?<![\w.])[-+\u2212])?\d+(?:[.,]\d+)*)|{_LETTER}+(?:['’]{_LETTER}+)?|.",
    re.DOTALL,
)
_GLUED_BEFORE = re.compile(rf"(?:{_LETTER}|[\d+#])[-_]?\Z|[$€£]\Z")
_GLUED_AFTER = re.compile(rf"(?!-related)[-_]?(?:{_LETTER}|\d)|[+#%]|-(?![-\w])")
_DRESSING = " \t\r\n\"'“”‘’*`.!。"


class Mention(NamedTuple):
    label: str
    start: int
    end: int


class _Token(NamedTuple):
    key: str
    start: int
    end: int


def _tokens(text: str) -> list[_Token]:
    return [_Token(_spelling(token), *token.span()) for token in _TOKEN.finditer(text) if not token["joint"]]


def _spelling(token: re.Match[str]) -> str:
    if number := token["number"]:  # The brackets keep "1 2" apart from "12".
        return f"({re.sub(r'^[+]|[.]0+$', '', number)})".replace("\u2212", "-")
    return "and" if token[0] == "&" else normalize("NFKC", token[0]).casefold().replace("’", "'")


def _key(text: str) -> str:
    return "".join(token.key for token in _tokens(text))


class LabelSet:
    """An index of the labels, so that reading a reply takes no longer with thousands than with two."""

    def __init__(self, labels: tuple[str, ...]) -> None:
        self._exact = set(labels)
        self._by_key: dict[str, list[str]] = {}
        for label in dict.fromkeys(labels):
            self._by_key.setdefault(_key(label.rstrip(".!") or label), []).append(label)
        self._beginnings = {key[:size] for key in self._by_key for size in range(1, len(key) + 1)}
        self._longest = max(map(len, labels))

    def named(self, text: str) -> str | None:
        """The label that a whole text is."""
        if (text := text.strip()) in self._exact:
            return text
        text = text.strip(_DRESSING)
        return self._label(_key(text), text) if len(text) <= 2 * self._longest + 20 else None

    def mentions(self, text: str) -> Iterator[Mention]:
        """In order. The longest label wins, and part of a word, as in "non-toxic", is none."""
        tokens, at = _tokens(text), 0
        while at < len(tokens):
            key, found, start = "", None, tokens[at].start
            for place in range(at, len(tokens)):
                if (key := key + tokens[place].key) not in self._beginnings:
                    break
                if label := self._label(key, text[start : tokens[place].end]):
                    found, at = Mention(label, start, tokens[place].end), place
            if found and not _is_part_of_a_word(found, text):
                yield found
            at += 1

    def _label(self, key: str, spelt: str) -> str | None:
        """Labels that differ only in case or spacing must be spelt exactly."""
        labels = self._by_key.get(key, ())
        return labels[0] if len(labels) == 1 else spelt if spelt in labels else None


def _is_part_of_a_word(mention: Mention, text: str) -> bool:
    before = _GLUED_BEFORE.search(text, max(0, mention.start - 2), mention.start)
    return bool(before or _GLUED_AFTER.match(text, mention.end))


label_set = lru_cache(maxsize=64)(LabelSet)
