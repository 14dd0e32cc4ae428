"""The `math` kind. An answer is LaTeX, and two are the same if they are equal in value."""

import re
from collections.abc import Callable
from functools import lru_cache

from ..problem import Problem
from . import number
from .numerals import close, whole_value
from .remarks import is_remark
from .statements import HEDGED, LONGEST, Statement, last_sentence, plain, refuses, statements
from .symbolic import equal, may_be_equal

_FORMULA = re.compile(
    r"\$\$(.+?)\$\$|(?<!\\)\\\[(.+?)\\\]|\\\((.+?)\\\)"
    # Between two prices, as in "$5 and $6", there is no formula.
    r"|(?<!\\)\$((?:\\.|[^$\\\n])++)\$(?!\d)",
    re.DOTALL,
)
_LAYOUT = re.compile(
    r"\\(?:left|right)(?![a-z])|\\displaystyle|(?<=,)\\! *|(?<!\\)\\[!,;\]\[()]|\\?\$|\*\*(?!\d)"
    r"|\\(?:begin|end)\{(?:align|equation)[a-z]*\*?\}|&(?==)"
)
_PROSE = re.compile(r"(?<![\\a-zA-Z{])[a-zA-Z]{2,} [a-zA-Z]{2,}(?![^{]*\})")
_WORD = re.compile(r"(?!infinity|undefined|none)[a-z]{3,}(?:-[a-z]{3,})?|it|Agent \d+['’]s")
_CONDITION = re.compile(
    r"(?<=[\d$)]),? (?:when|where|attained|achieved|for|at|if) (?!.*\b(?:is|are|be|equals|get|have)\b).*"
)
_OR = re.compile(r"\s*,? or (?!\$|\\\()\S")
_CONJOINED = re.compile(r",? (?:and|or) ")
_LISTED = re.compile(rf", ?|{_CONJOINED.pattern}")
_GIVES_VALUE = re.compile(r"(?:\b(?:is|are|be|equals|equal to)|=):?\s*$")
_ENDS_IN_LATEX = re.compile(r"\b(?:is|be|equals|get):? ((?=.{0,200}\\[a-z])(?:(?!\\[(\[])[^$]){1,200})$")
_GIVES_NUMBER = re.compile(r"(?:\b(?:is|are|be|equals)|=):? \**\$?-?\d")
_MORE_THAN_A_FORMULA = re.compile(r"(?<![\\a-z])[A-Za-z]{2,}[ :]|\n|\. |\$.*\$|\\[(\[]")
_NAME = re.compile(r"\\?[a-zA-Z]+(?:_\{?\w+\}?)?(?:\([a-z]\))?")
_SENTENCE_END = re.compile(r"\.\s|,? (?:because|since|which)\b")
_TYPED = {"\u2212": "-", "π": "\\pi ", "×": "\\times ", "·": "\\cdot ", "∞": "\\infty ", "°": "^\\circ"}
_TYPED |= {"²": "^2", "³": "^3", "≤": "\\le ", "≥": "\\ge ", "∪": "\\cup "}
# A unit is set as text, or is a word. A letter by itself is a variable, except for the metres in "5 m".
_UNIT_WORD = (
    r"(?:[a-z]{2,15}(?<!co|rc)s|[cmk]m|[mk]g|m[lL]|ft|in|yd|mi|lb|oz|sq|mph|hr|min|deg|square|cubic|per|"
    r"feet|foot|inch|unit|meter|metre|mile|hour|minute|second|day|year|degree|dollar|cent|people)\.?"
)
_UNIT = re.compile(
    r"(?<=[\w})\]])(?:(?:[ ~/]|\\ )*+"
    rf"(?:\\(?:text[a-z]{{0,6}}|mbox|mathrm)\s*\{{(?:[^{{}}\d]|\^\d)*\}}|(?<=[ /\d]){_UNIT_WORD}(?![a-z]))"
    r"(?:\^\{?-?\d\}?)?){1,5}$"
)
_MEASURE = re.compile(r"(-?[\d.,]+) [mgsL](?:/[sh])?(?:\^[23])?")
_UPRIGHT_LETTER = re.compile(r"\\(?:mathrm|text)\{([ie])\}|\\math(?:bf|it)\{([a-zA-Z])\}")


def stated(statement: Statement, problem: Problem) -> str | None:
    text = statement.text
    if statement.boxes and not _PROSE.search(text):
        return _spelling(text)
    if formulas := list(_FORMULA.finditer(text := _CONDITION.sub("", text))):
        if _OR.match(text, formulas[0].end()):
            return HEDGED
        if formulas[0].start() == 0 and not text.startswith(" is ", formulas[0].end()):
            return _listed(formulas, text)
        if statement.labelled:
            return _value_in(_first_sentence(text), problem)
    text = _first_sentence(text)
    if _WORD.fullmatch(text.rstrip(".")) and not statement.labelled:
        return None  # Most likely a remark on a formula that was stated before. If not, `unstated` reads it.
    is_prose = _PROSE.search(_UNIT.sub("", text.rstrip(".")) if re.search(r"[\d\\]", text) else text)
    if is_prose or re.search(r"\d or \d|^\d+ [a-z]{3,}\.?$", text):
        return number.stated(statement, problem)
    return _spelling(text)


def unstated(reply: str, problem: Problem) -> str | None:
    """The formula or number that a reply ends on, or the whole of a reply that is only a formula."""
    if (said := next(statements(reply, True), None)) and not is_remark(said.text):
        word = _first_sentence(said.text).rstrip(".")
        if _WORD.fullmatch(word) and not said.looks_back:
            return word
    reply = reply.strip()
    if len(reply) < LONGEST and not _MORE_THAN_A_FORMULA.search(reply):
        return _result(reply) if re.search(r"[\d\\]", reply) else number.unstated(reply, problem)
    if (bare := _ENDS_IN_LATEX.search(last_sentence(reply))) and not _PROSE.search(bare[1]):
        return _result(bare[1])
    formulas = list(_FORMULA.finditer(tail := reply[-LONGEST:]))
    if not formulas or re.search(r"(?<![Aa]gent )\d", tail[formulas[-1].end() :]):
        return number.unstated(reply, problem)
    start = max(tail.rfind(end, 0, formulas[-1].start()) + 1 for end in (". ", "\n"))
    start = max([start, *(each.end() for each in formulas if each.start() < start)])  # Not inside a formula.
    return None if refuses(tail[start:]) else _value_in(_CONDITION.sub("", tail[start:]), problem)


def _first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text, maxsplit=1)[0]


def _value_in(sentence: str, problem: Problem) -> str | None:
    """What a sentence says that something is. In "the smallest $k$ is 27", the formula is only a name."""
    formulas = list(_FORMULA.finditer(sentence))
    if not formulas or _GIVES_NUMBER.search(sentence, formulas[-1].end()):
        return number.stated(Statement(sentence, True), problem)
    given = [n for n, each in enumerate(formulas) if _GIVES_VALUE.search(sentence, 0, each.start())]
    if not given and _NAME.fullmatch(_inside(formulas[-1])) and re.search(r"\d", _FORMULA.sub("", sentence)):
        return number.stated(Statement(_FORMULA.sub("it", sentence), True), problem)
    first = given[-1] if given else len(formulas) - 1
    if not given and first and _CONJOINED.fullmatch(sentence, formulas[-2].end(), formulas[-1].start()):
        while first and _LISTED.fullmatch(sentence, formulas[first - 1].end(), formulas[first].start()):
            first -= 1
    return _listed(formulas[first:], sentence)


def _listed(formulas: list[re.Match[str]], text: str) -> str | None:
    """The first formula, with those that are listed after it, as in "$-3$ and $4$"."""
    parts = [formulas[0]]
    for formula in formulas[1:]:
        if not _LISTED.fullmatch(text, parts[-1].end(), formula.start()):
            break
        parts.append(formula)
    if len(parts) > 1 and re.match(r" (?:is|are|was)\b", text[parts[-1].end() :]):
        parts.pop()
    return ", ".join(dict.fromkeys(filter(None, (_result(_inside(part)) for part in parts)))) or None


def _inside(formula: re.Match[str]) -> str:
    return formula[formula.lastindex or 0].strip()


def _result(formula: str) -> str | None:
    """The end of some working, as in 2 + 3 = 5. An equation in unknowns is an answer as it stands."""
    *steps, last = re.split(r"(?<![<>!])=", formula)
    is_equation = len(steps) == 1 and re.search(
        r"[a-zA-Z]", re.sub(r"\\text\{[^{}]*\}|\\[a-zA-Z]+", "", steps[0])
    )
    return _spelling(formula if is_equation or re.search(r"=[^=]*,[^=]*[a-z] ?=", formula) else last)


def _spelling(text: str) -> str | None:
    text = re.sub(r"\\[dt]frac", r"\\frac", _LAYOUT.sub("", text.removeprefix("**"))).replace("**", "^")
    text = re.sub(r"(?:(?<!\\)\bsqrt|√)(?:\(([^()]*)\)|(\w+))", lambda m: f"\\sqrt{{{m[1] or m[2]}}}", text)
    text = re.sub(r"(?<![\\a-z])pi\b", r"\\pi", text.translate(str.maketrans(_TYPED)))
    text = re.sub(r"^0+(?=\d+\.?$)", "", _UPRIGHT_LETTER.sub(r" \1\2", text).strip())
    return " ".join(text.split()).rstrip(". ") or None


@lru_cache(maxsize=4096)
def _without_unit(formula: str) -> str:
    if whole_value(words := plain(formula)) is not None:  # As in 2 \text{ million}.
        return words
    return measure[1] if (measure := _MEASURE.fullmatch(formula)) else _UNIT.sub("", formula)


def _compare(a: str, b: str, symbolically: Callable[[str, str], bool]) -> bool:
    if a.replace(" ", "") == b.replace(" ", ""):
        return True
    if (name := plain(a)).isalpha() and len(name) > 2 and name.casefold() == plain(b).casefold():
        return True
    a, b = _without_unit(a), _without_unit(b)
    first, second = whole_value(a), whole_value(b)
    return symbolically(a, b) if first is None or second is None else close(first, second)


def meets(answer: str, reference: str) -> bool:
    return _compare(reference, answer, equal)


def same(a: str, b: str) -> bool:
    """A vote compares every pair of answers, so it proves only those equal whose values are close."""
    return _compare(a, b, lambda a, b: may_be_equal(a, b) and (equal(a, b) or equal(b, a)))


def gold(problem: Problem) -> str | None:
    text = problem.gold or ""
    boxed = next((each for each in statements(text, True) if each.boxes), None) if "boxed" in text else None
    return _spelling(", ".join(dict.fromkeys(boxed.boxes)) if boxed else text)
