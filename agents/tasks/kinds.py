"""Which kind of answer a problem has, when its file does not say."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from ..problem import Kind
from .arithmetic import is_sum

NUMBER = re.compile(
    r"[-+\u2212]?[$€£¥]? ?[-\u2212]?(?:(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d*)?|\.\d+)"
    r"(?:[eE][-+]?\d{1,3})? ?[%€]?|-?\d+/[1-9]\d*"
)
DECIMAL_COMMA = re.compile(r"-?\d+(?:\.\d{3})*,(?:\d{1,2}|\d{4,})")
LATEX = re.compile(r"\\[a-zA-Z]{2,}|\w\^[\w{(-]|\bsqrt\(|[√π]")
LETTERED = re.compile(r"(?<!\w)A[.):] .{1,2000}?(?<!\w)B[.):] ", re.DOTALL)
_PROSE_WORDS, _SENTENCE_WORDS, _PHRASE_WORDS = 30, 7, 4

_TYPESET = re.compile(r"^\$(?=.+\$$)|(?<=.)\$$|\\(?=[$%])|\\[!,] ?|\{(?=,\})|(?<=\{,)\}")
_AMOUNT = re.compile(r"(\S+) (?:(\([a-zA-Z ]+\))|[a-z]+)")
_SYMBOLS = re.compile(r"(?:[\d\s+*/^=<>()\[\]{},.!|\u2212-]|[a-zA-Z](?![a-zA-Z]{2}))+")
_OPERATION = re.compile(r"[\w)] ?[+=] ?[\w(-]|[\w)] [-*/\u2212] [\w(]|\d[a-z]-\d|^-?\d+-\d+i$")
_OPERAND = re.compile(r"[a-z]|\d ?, ?-?\d|\d[)\]]")
_CODE = re.compile(r"```|\n\s+\S|\b(?:def|return|function|import)\b.*[(;=]")

_LISTED_OPTIONS = re.compile(
    r"(?<!\w)A\) .{1,2000}?(?<!\w)B\) |^\W?A[.:] .{1,2000}?^\W?B[.:] |[?:] A[.:] .{1,2000}? B[.:] ",
    re.S | re.M,
)
_ASKS_NUMBER = re.compile(
    r"\bhow (?:(many)|much|old|far|long|tall|fast)\b|(?:^|, |\bplease )(?:calculate|compute|evaluate)\b"
    r"|\b(?:what(?: is|['’]s| was| will be)|find) (?:\w+ ){1,2}?"
    r"(?:total|sum|product|difference|average|mean|value|number|area|perimeter|remainder|percentage)\b"
    r"|\bwhat percent"
)
_WANTS_MORE = re.compile(
    r"\b(?:explain|describe|discuss|write|why|compare|summari[sz]e|recommend)\b|```"
    r"|\b(?:and|also|or),? (?:what|how|when|where|which|who|will|can|could|do|does|is|are|should)\b"
    r"|\?.{1,5000}\?|\b(?:can|could|should|will|would|may|must) (?:i|we)\b"
    r"|\b(?:my|our|your) (?:account|bill|invoice|order|plan|subscription|card|workspace)\b",
    re.DOTALL,
)
_PERSONAL = re.compile(r"\b(?:i|me|my|we|us|our|you|your)\b")
_QUANTITY = re.compile(
    r"\d[\d,.]*|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve|dozen|twice|half)\b"
)
_ASKS_WORD = re.compile(
    r"\b(?:yes or no|true or false)\b[\s.?:)]*$|^\W*(?:true or false|yes or no)\b"
    r"|\b(?:in|with) (?:one|a single) word\b"
)
_ENDING = 5000
"""How much of the end of a question is searched for what it asks."""

_Look = Literal["number", "padded", "amount", "formula", "symbols", "letter", "phrase", "sentence", "prose"]
"""What one gold answer looks like. `padded` is 025, `amount` is 9 apples, and `symbols` is (3, -1) or 2i."""


def infer_kind(question: str, gold: str | None, options: Sequence[str] = ()) -> Kind:
    """The kind of a problem that stands alone."""
    return (ColumnKinds() if gold is None else ColumnKinds.of([(question, gold)])).kind(
        question, gold, options
    )


@dataclass(frozen=True)
class ColumnKinds:
    """What a sample of a file says about its answers. One that is unlike the rest keeps its own kind."""

    usual: Kind | None = None
    """The kind of nearly all of them, unless the file is mixed."""

    @classmethod
    def of(cls, sample: Iterable[tuple[str, str | None]], replies: bool = False) -> Self:
        """From questions with their gold answers. `replies` says that those are whole replies by somebody."""
        sample = list(sample)
        if not (looks := Counter(_look(gold) for _, gold in sample if gold is not None)):
            asked = Counter(_asked_for(question) for question, _ in sample)
            if asked["number"] >= 0.6 * asked.total():
                return cls("number")
            return cls("open" if asked["open"] >= 0.8 * asked.total() else None)

        def share(*among: _Look) -> float:
            return sum(looks[look] for look in among) / looks.total()

        if share("sentence", "prose") >= (0.2 if replies else 0.8):
            return cls("open")
        if share("number", "padded", "formula") >= 0.5:
            if share("formula") >= 0.05 and share("number", "padded", "amount", "formula", "symbols") >= 0.8:
                return cls("math")
            if share("number", "padded", "amount", "symbols") >= 0.8:
                return cls("number")
        return cls("text" if share("phrase") >= 0.8 else None)

    def kind(self, question: str, gold: str | None, options: Sequence[str] = ()) -> Kind:
        if options:
            return "choice"
        if gold is None:
            asked = _asked_for(question)
            return asked if asked == "choice" or is_sum(question) else self.usual or asked
        look = _look(gold)
        if look == "letter" and (gold[0] == "(" or not question or LETTERED.search(question[-_ENDING:])):
            return "choice"
        if self.usual == "open" or look == "prose":
            return "open"
        if look == "formula" or (self.usual == "math" and look not in ("phrase", "sentence")):
            return "math"
        if look == "number" or (self.usual == "number" and look in ("padded", "amount")):
            return "number"
        if DECIMAL_COMMA.fullmatch(gold):
            raise ValueError(
                f"the answer {gold!r} could be a decimal or a list: use a decimal point, or give its kind."
            )
        return "math" if look == "symbols" and self.usual == "number" else "text"


def _look(gold: str) -> _Look:
    if NUMBER.fullmatch(gold):
        return "number"
    if len(words := gold.split(maxsplit=_PROSE_WORDS)) > _SENTENCE_WORDS or "\n" in gold:
        if "\\boxed" in gold or (LATEX.search(gold) and not re.search(r"(?:\b[a-z]{2,} ){3}", gold)):
            return "formula"
        # A long answer that is a list of bare words, as in sorting, can still be matched exactly.
        if re.search(r"[^\W\d][.!?,:](\s|$)", gold) or _CODE.search(gold[:_ENDING]):
            return "prose" if len(words) > _PROSE_WORDS else "sentence"
    if re.fullmatch(r"\([A-Z]\)|[A-Z]", gold):
        return "letter"
    if re.fullmatch(r"0\d+", gold):
        return "padded"
    if NUMBER.fullmatch(_TYPESET.sub("", gold)):
        return "number"
    if (amount := _AMOUNT.fullmatch(gold)) and NUMBER.fullmatch(amount[1]):
        return "number" if amount[2] else "amount"
    if LATEX.search(gold) or (len(gold) > 2 and gold[0] == gold[-1] == "$"):
        return "formula"
    if len(gold) < _ENDING and _SYMBOLS.fullmatch(gold):
        if _OPERATION.search(gold) and re.search("[a-z]", gold):
            return "formula"
        if _OPERAND.search(gold) and (len(gold) == 1 or re.search(r"\d", gold)):
            return "symbols"
    is_sentence = len(words) > _PHRASE_WORDS and gold[-1] in ".!?"
    return "sentence" if is_sentence or re.search("[。！？]", gold[:_ENDING]) else "phrase"


def _asked_for(question: str) -> Kind:
    """`open`, unless the question itself shows that its answer is short."""
    if is_sum(question):
        return "number"
    ending = question[-_ENDING:]
    if "\\boxed" in ending:
        return "math"
    if "B" in ending and _LISTED_OPTIONS.search(ending):
        return "choice"
    ending = ending.lower()
    if ("or " in ending or "word" in ending) and _ASKS_WORD.search(ending):
        return "open" if _WANTS_MORE.search(ending) else "text"
    last = re.split(r"[.!?]\s+(?=\S)", ending)[-1]
    if not (ask := _ASKS_NUMBER.search(last)) or _WANTS_MORE.search(ending):
        return "open"
    # "How many legs has a spider?" is a count. "How much is my refund?" wants more than a number.
    needed = 2 if _PERSONAL.search(last) else 0 if ask[1] else 1
    return "number" if len(_QUANTITY.findall(ending)) >= needed else "open"
