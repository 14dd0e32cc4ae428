"""Whether a gold answer is written as a number or as a formula, for problems that do not give their kind."""

import re
from typing import Literal

_NUMBER = re.compile(
    r"[-+\u2212]?[$€£¥₹]? ?[-\u2212]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)"
    r"(?:[eE][-+]?\d{1,3})? ?[%€]?|-?\d+/[1-9]\d*"
)
_LATEX = re.compile(
    r"(?<![\w:]\\)\\(?:[a-zA-Z]{2,}|[%$!,{])|\d\{,\}\d|\w\^[\w{(-]|\)\^|\bsqrt\(|[√π∞]|\A\$[^$]+\$\.?\Z"
)
_PATH = re.compile(r"(?:[A-Za-z]:|\\)\\\w")
_ALGEBRA = re.compile(
    r"(?:[\d\s.,:+\-\u2212*/=<>≤≥()\[\]!|°]|(?<![a-zA-Z])(?:[a-z]{1,2}|[A-Z])(?![a-zA-Z]))+"
)
_OPERATES = re.compile(
    r"[\w)] ?[+*=<>≤≥] ?[-\w(]|[\w)] [-\u2212/] [\w(]|\d[a-z]? ?[-\u2212/] ?\d*[a-z]\b|\b[a-z][-\u2212/]\d"
    r"|\A[-\u2212]?\d*[a-z]\Z(?<!\A.)|\d[!°]|\d[a-z]?(?:, |,(?=-))[-\u2212]?\d|[(\[][-\w./]+,-?\w|\d\("
)
_SHORT_WORD = re.compile(r"\b(?:a[mnst]|b[ey]|do|go|i[fnst]|no|o[fknr]|pm|so|to|up|we)\b|\d:\d\d|\d{4}s")


def numeric_kind(gold: str) -> Literal["number", "math"] | None:
    """None for anything else, such as words, a date or a path."""
    if _NUMBER.fullmatch(gold):
        return "number"
    if _LATEX.search(gold):
        return None if _PATH.match(gold) else "math"
    is_formula = _ALGEBRA.fullmatch(gold) and _OPERATES.search(gold) and not _SHORT_WORD.search(gold)
    return "math" if is_formula else None
