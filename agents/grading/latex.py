"""The `math` kind. An answer is LaTeX, and two are the same if they are equal in value."""

import re

from ..problem import Problem
from . import number
from .numerals import close, whole_value
from .statements import HEDGED, Statement, last_sentence, refuses, statements
from .symbolic import equal

_INLINE = re.compile(r"(?<!\\)\$+([^$]+)\$|\\\((.+?)\\\)")
_LAYOUT = re.compile(r"\\(?:left|right)(?![a-z])|\\displaystyle|(?<!\\)\\[!,;\]\[]|\\?\$|\*\*(?!\d)")
_PROSE = re.compile(r"(?<![\\a-zA-Z{])[a-zA-Z]{2,} [a-zA-Z]{2,}(?![^{]*\})")
_HEDGE = re.compile(r"\s*,? or \S")
_TYPED = {"\u2212": "-", "π": "\\pi ", "×": "\\times ", "·": "\\cdot ", "∞": "\\infty ", "°": "^\\circ"}
_TYPED |= {"²": "^2", "³": "^3", "≤": "\\le ", "≥": "\\ge ", "∪": "\\cup "}


def stated(statement: Statement, problem: Problem) -> str | None:
    text = statement.text
    if inline := _INLINE.search(text):
        if _HEDGE.match(text, inline.end()):
            return HEDGED
        if inline.start() == 0 or statement.labelled:
            return _spelling(inline[1] or inline[2])
    text = re.split(r"\.\s|,? (?:because|since|which)\b", text, maxsplit=1)[0]
    if _PROSE.search(text) or re.search(r"\d or \d|^\d+ [a-z]{3,}\.?$", text):
        return number.stated(statement, problem)
    return _spelling(text)


def unstated(reply: str, problem: Problem) -> str | None:
    """The formula that a reply ends on, or the whole of a reply that is only a formula."""
    last = last_sentence(reply)
    if refuses(last):
        return None
    if inline := _INLINE.findall(last):
        return _spelling("".join(inline[-1]).rpartition("=")[2])
    if (
        last == reply.strip()
        and re.search(r"[\d\\]", last)
        and not re.search(r"(?<![\\a-z])[A-Za-z]{2,} ", last)
    ):
        return _spelling(last.rpartition("=")[2])
    return number.unstated(reply, problem)


def _spelling(text: str) -> str | None:
    text = re.sub(r"\\[dt]frac", r"\\frac", _LAYOUT.sub("", text.removeprefix("**"))).replace("**", "^")
    text = re.sub(r"(?:(?<!\\)\bsqrt|√)(?:\(([^()]*)\)|(\w+))", lambda m: f"\\sqrt{{{m[1] or m[2]}}}", text)
    text = re.sub(r"(?<![\\a-z])pi\b", r"\\pi", text.translate(str.maketrans(_TYPED)))
    return " ".join(text.split()).rstrip(". ") or None


def same(a: str, b: str) -> bool:
    if a.replace(" ", "") == b.replace(" ", ""):
        return True
    first, second = whole_value(a), whole_value(b)
    return equal(b, a) if first is None or second is None else close(first, second)


def gold(problem: Problem) -> str | None:
    text = problem.gold or ""
    boxed = next(statements(text, True), None) if "boxed" in text else None
    return _spelling(boxed.text if boxed else text)
