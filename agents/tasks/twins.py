"""Telling when two problems are one, so that training and evaluation never share it."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from ..digest import digest
from ..problem import Problem

TwinRule = Literal["normalized", "text"]

_LOOKALIKES = str.maketrans(
    dict.fromkeys('‘’‚‛′ʼ`´"“”„‟«»', "'")
    | dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys("×·∗", "*")
    | dict.fromkeys("÷⁄", "/")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufeff", "")
)
_TOKEN = re.compile(r"[^\W\d]+|\d+|\S")
_FIRST_OPTION = re.compile(r"(?<!\S)\(?A[.):]\s")
_OPTION = re.compile(r"(?<!\S)\(?[A-Z][.):]\s")


def twin_key(problem: Problem) -> int:
    """Equal whatever the case, spacing, Unicode form, quotes, last punctuation mark or order of options."""
    # A file's labels are left out, or a new one would move every problem between training and evaluation.
    question, options = (replace(problem, labels=()) if problem.labels else problem).text, []
    if first := _FIRST_OPTION.search(question):
        question, options = question[: first.start()], _OPTION.split(question[first.start() :])[1:]
    said = [(message["role"], _normalized(message["content"])) for message in problem.history]
    return digest(_normalized(question), *sorted(map(_normalized, options)), *said)


def _normalized(text: str) -> str:
    text = unicodedata.normalize("NFKC", text.translate(_LOOKALIKES)).translate(_LOOKALIKES).casefold()
    tokens = _TOKEN.findall(text)
    # After a number, an exclamation mark is a factorial.
    while len(tokens) > 1 and (tokens[-1] in "?.:。؟" or (tokens[-1] == "!" and not tokens[-2].isdigit())):
        tokens.pop()
    return " ".join(tokens)


@dataclass(frozen=True)
class ProblemSet:
    """Holds a problem if it holds one of its twins."""

    keys: frozenset[int] = field(default_factory=frozenset)
    rule: TwinRule = "normalized"

    @classmethod
    def of(cls, problems: Iterable[Problem], rule: TwinRule = "normalized") -> Self:
        return cls(frozenset(key_of(problem, rule) for problem in problems), rule)

    def __contains__(self, problem: Problem) -> bool:
        return bool(self.keys) and key_of(problem, self.rule) in self.keys


def key_of(problem: Problem, rule: TwinRule) -> int:
    return twin_key(problem) if rule == "normalized" else problem.key
