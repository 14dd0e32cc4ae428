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
    r"\bhow (?:(?P<count>many)|(?P<measure>much|old|far|long|tall|fast))\b"
    r"|(?:^|, |^please )(?:calculate|compute|evaluate(?! th(?:is|ese)\b))\b"
    r"|\b(?:what(?: is|['’]s| was| will be)|find) (?:\w+ ){1,2}?(?:sum|area|perimeter|remainder|percentage"
    r"|(?P<vague>total|product|difference(?! between \w+ \d)|average|mean|value|number))\b"
    r"|\bwhat percent|\bwhat(?: is|['’]s) [-$(]?\d[\d.,]*(?:% of| times| plus| minus| divided by) "
)
_ON_THE_NUMBER = re.compile(r"\d|\b(?:answer|round|express|assum|note|number|integer|nearest|step|hint)|^\W")
_ASKS_WORD = re.compile(
    r"\b(?:yes or no|true or false)\W*$|^\W*(?:true or false|yes or no)\b"
    r"|\b(?:in|with) (?:one|a single) word\b"
)
_ASKS_MORE = re.compile(
    r"(?:^|[.?!,:\n]\s?|\b(?:and|please|you|then) )"
    r"(?:explain|describe|discuss|write|why|compare|summari[sz]e|recommend|translate|rewrite|draft"
    r"|implement)\b|```|\bdef \w+\(|\bpython function\b"
    r"|\b(?:and|also|or|plus),? (?:(?:(?:at|by|for|from|in|on|to|with) )?(?:what|how|when|where|which|who)"
    r"|(?:will|can|do|does|is|are|should) (?:i|we|you|it))\b"
    r"|\?[^?]+\?|\b(?:can|could|should|will|would|may|must) (?:i|we)\b"
    r"|\b(?:my|our|your) (?:account|bill|invoice|order|plan|subscription|card|workspace)\b"
)
_PERSONAL = re.compile(r"\b(?:i|me|my|we|us|our|you|your)\b")
_QUANTITY = re.compile(
    r"(?<!\d)(?!(?<=\bin )20\d\d\b)\d[\d,.]*"  # A year is no quantity.
    r"|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve|twenty|dozen|twice|half)\b"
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
    last = sentences[-1]
    # An instruction on how to give the number may follow the question. Any other asks for more.
    if "? " in ending[-len(last) - 2 :] and _ON_THE_NUMBER.search(last):
        last = " ".join(sentences[-2:])
    if not (ask := _ASKS_NUMBER.search(last)):
        return "open"
    # "How many legs has a spider?" is a count. "How much is my refund?" and "What is the value of a degree
    # after 40?" want more than a number, unless there are two to work it out from.
    needed = 2 if _PERSONAL.search(last) or ask["measure"] or ask["vague"] else 0 if ask["count"] else 1
    return "number" if quantities(ending) >= needed else "open"


def asks_for_more(question: str) -> bool:
    """Whether it asks for prose, for advice or for several things."""
    return bool(_ASKS_MORE.search(question[-ENDING:].lower()))


def quantities(question: str) -> int:
    return len(_QUANTITY.findall(question[-ENDING:].lower()))
