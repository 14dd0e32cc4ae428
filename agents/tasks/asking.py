"""What a question asks for, where there is no gold answer to show it."""

import re

from ..problem import Kind
from .arithmetic import is_sum

ENDING = 5000
"""How much of the end of a question is searched for what it asks."""

_LISTED_OPTIONS = re.compile(
    r"(?<!\w)A\) .{1,2000}?(?<!\w)B\) |^\W?A[.:] .{1,2000}?^\W?B[.:] |[?:] A[.:] .{1,2000}? B[.:] ",
    re.DOTALL | re.MULTILINE,
)
_ASKS_NUMBER = re.compile(
    r"\bhow (?:(many)|much|old|far|long|tall|fast)\b|(?:^|, |^please )(?:calculate|compute|evaluate)\b"
    r"|\b(?:what(?: is|['’]s| was| will be)|find) (?:\w+ ){1,2}?"
    r"(?:total|sum|product|difference|average|mean|value|number|area|perimeter|remainder|percentage)\b"
    r"|\bwhat percent|\bwhat(?: is|['’]s) [-$(]?\d[\d.,]*(?:% of| times| plus| minus| divided by) "
)
_ASKS_WORD = re.compile(
    r"\b(?:yes or no|true or false)\W*$|^\W*(?:true or false|yes or no)\b"
    r"|\b(?:in|with) (?:one|a single) word\b"
)
_ASKS_MORE = re.compile(
    r"(?:^|[.?!,:\n]\s?|\b(?:and|please|you|then) )"
    r"(?:explain|describe|discuss|write|why|compare|summari[sz]e|recommend|translate|rewrite|draft)\b"
    r"|```|\bdef \w+\("
    r"|\b(?:and|also|or),? (?:what|how|when|where|which|who"
    r"|(?:will|can|do|does|is|are|should) (?:i|we|you|it))\b"
    r"|\?[^?]+\?|\b(?:can|could|should|will|would|may|must) (?:i|we)\b"
    r"|\b(?:my|our|your) (?:account|bill|invoice|order|plan|subscription|card|workspace)\b"
)
_PERSONAL = re.compile(r"\b(?:i|me|my|we|us|our|you|your)\b")
_QUANTITY = re.compile(
    r"\d[\d,.]*|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve|twenty|dozen|twice|half)\b"
)


def kind_asked(question: str) -> Kind:
    """`open`, unless the question itself shows that its answer is short."""
    if is_sum(question):
        return "number"
    ending = question[-ENDING:]
    if "\\boxed" in ending:
        return "math"
    kind: Kind = (
        "choice" if "B" in ending and _LISTED_OPTIONS.search(ending) else _word_or_number(ending.lower())
    )
    return "open" if kind == "open" or (kind != "choice" and asks_for_more(question)) else kind


def _word_or_number(ending: str) -> Kind:
    if (" or " in ending or "word" in ending) and _ASKS_WORD.search(ending):
        return "text"
    sentences = re.split(r"[.!?]\s+(?=\S)", ending)
    # An instruction on how to give the number may follow the question.
    last = " ".join(sentences[-2:]) if "? " in ending[-len(sentences[-1]) - 2 :] else sentences[-1]
    if not (ask := _ASKS_NUMBER.search(last)):
        return "open"
    # "How many legs has a spider?" is a count. "How much is my refund?" wants more than a number.
    needed = 2 if _PERSONAL.search(last) else 0 if ask[1] else 1
    return "number" if quantities(ending) >= needed else "open"


def asks_for_more(question: str) -> bool:
    """Whether it asks for prose, for advice or for several things."""
    return bool(_ASKS_MORE.search(question[-ENDING:].lower()))


def quantities(question: str) -> int:
    return len(_QUANTITY.findall(question[-ENDING:].lower()))
