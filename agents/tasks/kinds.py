"""Which kind of answer a problem has, when its file does not say."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from ..grading.notation import numeric_kind
from ..problem import Kind
from .arithmetic import is_sum
from .asking import ENDING, asks_for_more, kind_asked, quantities

_DECIMAL_COMMA = re.compile(r"-?\d+(?:\.\d{3})*,(?:\d{1,2}|\d{4,})")
LETTERED = re.compile(r"(?<!\w)A[.):] .{1,2000}?(?<!\w)B[.):] ", re.DOTALL)
_AMOUNT = re.compile(r"(\S+) (?:(\([a-zA-Z ]+\))|[a-z]+)")
_CODE = re.compile(r"```|\n[ \t]+\S|^(?:def|function|import|class) ", re.MULTILINE)
_PROSE_WORDS, _SENTENCE_WORDS = 30, 7

_Look = Literal["number", "padded", "amount", "formula", "symbols", "phrase", "remark", "sentence", "prose"]
"""What one gold answer looks like. `padded` is 025, `amount` is 9 apples, `symbols` is anything else with no
word in it, and `remark` is a few words that end as a sentence does."""


def infer_kind(question: str, gold: str | None, options: Sequence[str] = ()) -> Kind:
    """The kind of a problem that stands alone."""
    return ColumnKinds.of([] if gold is None else [(question, gold)]).kind(question, gold, options)


@dataclass(frozen=True)
class ColumnKinds:
    """What a sample of a file says about its answers. One that is unlike the rest keeps its own kind."""

    of_golds: Kind | None = None
    """The kind of nearly all its gold answers, unless they are mixed."""
    of_questions: Kind | None = None
    """What most of its questions ask for."""
    mostly_gold: bool = False
    replies: bool = False

    @classmethod
    def of(cls, sample: Iterable[tuple[str, str | None]], replies: bool = False) -> Self:
        """From questions with their gold answers. `replies` says that those are somebody's whole replies."""
        sample = list(sample)
        looks = Counter[_Look](_look(gold) for _, gold in sample if gold is not None)
        asked = Counter(kind_asked(question) for question, gold in sample if gold is None)
        of_questions: Kind | None = None
        if asked and asked["number"] >= 0.6 * asked.total():
            of_questions = "number"
        elif asked and asked["open"] >= 0.8 * asked.total():
            of_questions = "open"
        return cls(
            _usual(looks, replies) if looks else None, of_questions, looks.total() >= asked.total(), replies
        )

    def kind(self, question: str, gold: str | None, options: Sequence[str] = ()) -> Kind:
        if options:
            return "choice"
        if gold is None:
            return self._without_gold(question)
        if is_letter(question, gold):
            return "choice"
        look, usual = _look(gold), self.of_golds
        if usual == "open" or look == "prose" or (self.replies and look in ("remark", "sentence")):
            return "open"
        if look == "formula" or (usual == "math" and look in ("number", "padded", "amount", "symbols")):
            return "math"
        if look == "number" or (usual == "number" and look in ("padded", "amount")):
            return "number"
        check_not_a_list(gold)
        return "text"

    def _without_gold(self, question: str) -> Kind:
        if (asked := kind_asked(question)) == "choice" or is_sum(question):
            return asked
        if self.mostly_gold and self.of_golds:
            return "open" if asks_for_more(question) else self.of_golds
        if self.of_questions == "number" and asked == "open":
            return "number" if quantities(question) > 1 and not asks_for_more(question) else "open"
        return "open" if self.of_questions == "open" and asked == "number" else asked


def is_letter(question: str, gold: str) -> bool:
    """Whether a gold answer names one of the options that are written in the question."""
    if len(gold) == 1 and "A" <= gold <= "Z":
        return not question or bool(LETTERED.search(question[-ENDING:]))
    return len(gold) == 3 and bool(re.fullmatch(r"\([A-Z]\)", gold))


def check_not_a_list(gold: str) -> None:
    if _DECIMAL_COMMA.fullmatch(gold):
        raise ValueError(
            f"the answer {gold!r} could be a decimal or a list: use a decimal point, or give its kind."
        )


def is_prose(gold: str) -> bool:
    """A long answer that is a list of bare words, as in sorting, can still be matched exactly."""
    return len(gold.split(maxsplit=_PROSE_WORDS)) > _PROSE_WORDS and bool(re.search(r"\w[.!?,](\s|$)", gold))


def _usual(looks: Counter[_Look], replies: bool) -> Kind | None:
    def share(*among: _Look) -> float:
        return sum(looks[look] for look in among) / looks.total()

    if share("remark", "sentence", "prose") >= 0.2 if replies else share("sentence", "prose") >= 0.8:
        return "open"
    numeric = share("number", "padded", "formula")
    if numeric >= 0.5 and numeric + share("amount", "symbols") >= 0.8:
        return "math" if share("formula") >= 0.05 else "number"
    return "text" if share("phrase", "remark") >= 0.8 else None


def _look(gold: str) -> _Look:
    if gold.isascii() and gold.isdigit():
        return "padded" if gold[0] == "0" != gold else "number"
    written, words = None if _DECIMAL_COMMA.fullmatch(gold) else numeric_kind(gold), len(gold.split())
    if written == "number":
        return "number"
    if (amount := _AMOUNT.fullmatch(gold)) and not written and numeric_kind(amount[1]) == "number":
        return "number" if amount[2] else "amount"
    written = written or ("math" if len(gold) > 2 and gold[0] == gold[-1] == "$" else None)
    if written and ("\\boxed" in gold or not re.search(r"(?:\b[a-z]{2,} ){3}(?![^{]*\})", gold[:ENDING])):
        return "formula"
    if is_prose(gold):
        return "prose"
    ending = gold[-ENDING:]
    if _CODE.search(ending) or re.search("[。！？]", ending):
        return "sentence"
    if words > _SENTENCE_WORDS and re.search(r"[^\W\d][.!?](\s|$)", ending):
        return "sentence"
    if not re.search(r"[^\W\d]{3}|[^\W\da-zA-Z]|^[a-zA-Z]{2}$", ending):
        return "symbols"
    return "remark" if words > 1 and gold[-1] in ".!?" else "phrase"
