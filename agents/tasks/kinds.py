"""Which kind of answer a problem has, when its file does not say."""

import re
from collections.abc import Sequence

from ..problem import Kind
from .arithmetic import is_sum

_NUMBER = re.compile(
    r"[-+\u2212]?[$€£¥]? ?[-\u2212]?(?:(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d*)?|\.\d+)"
    r"(?:[eE][-+]?\d{1,3})? ?[%€]?|-?\d+/[1-9]\d*"
)
_DECIMAL_COMMA = re.compile(r"-?\d+(?:\.\d{3})*,(?:\d{1,2}|\d{4,})")
_LATEX = re.compile(r"\\[a-zA-Z]{2,}|\w\^[\w{(-]|\bsqrt\(|[√π]")
_LETTERED = re.compile(r"(?<!\w)A[.):] .{1,2000}?(?<!\w)B[.):] ", re.DOTALL)
_ASKS_NUMBER = re.compile(r"\bhow (?:many|much|old|far)\b|\b(?:calculate|compute)\b", re.IGNORECASE)
_PROSE_WORDS = 30


def infer_kind(question: str, gold: str | None, options: Sequence[str] = ()) -> Kind:
    """Each problem is judged alone, so its kind does not change when its file grows."""
    if options:
        return "choice"
    if gold is None:
        if _LETTERED.search(question[-5000:]):
            return "choice"
        return "number" if is_sum(question) or _ASKS_NUMBER.search(question) else "text"
    if _NUMBER.fullmatch(gold):
        return "number"
    if re.fullmatch(r"\([A-Z]\)", gold):
        return "choice"
    if re.fullmatch("[A-Z]", gold) and (not question or _LETTERED.search(question[-5000:])):
        return "choice"
    if _DECIMAL_COMMA.fullmatch(gold):
        raise ValueError(
            f"the answer {gold!r} could be a decimal or a list: use a decimal point, or give its kind."
        )
    if _LATEX.search(gold):
        return "math"
    # A long answer that is a list of bare words, as in sorting, can still be matched exactly.
    return "open" if len(gold.split()) > _PROSE_WORDS and re.search(r"\w[.!?,](\s|$)", gold) else "text"
