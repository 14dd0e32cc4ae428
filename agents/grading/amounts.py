"""Which of the numbers in a sentence is the answer. The `number` and `estimate` kinds share this."""

import re
from decimal import Decimal
from typing import NamedTuple

from .numerals import NUMBER, SPELT, close, tidy, value
from .statements import LONGEST, Statement, plain, refuses

_PREAMBLE = re.compile(
    r"(?:[\s$€£¥₹\"'(\[{*~≈=+,]|(?:about|approximately|approx\.?|roughly|around|exactly|nearly|just|simply|"
    r"therefore|thus|indeed|still|actually|also|clearly|probably|likely|then|now|only|either|between|"
    r"equal to|a total of|on the order of|usd|us(?=\$)|rs\.?)(?![a-z])|\\approx|\\sim|[a-z] ?=)++",
    re.IGNORECASE,
)
_SIGN = re.compile(r"^(?:negative|minus|-) (?=\$?\d)")
_RESULT = re.compile(r"\b(?:result|total) is:? (?=\S)")
_CHECK = re.compile(r"(?i)\n\W*(?:check|verif|sanity check|to check|double.check)[a-z]*\W*:")
_WORKING = re.compile(r"(?! \()[ %)]{0,3}(?:[-+*/×÷x^(][-+*/×÷x^()\d\s.,$%]{1,200})?=\s*")
_UNWORKED = re.compile(r" ?[+*×÷^] ?[({]?\d|-\d| ?(?:\\?sqrt|\\?pi\b|[√π])|:\d\d|,\d|\.\d")
# The rest of a formula, as in 9x, 6 - 5i and 3\ln 2. Units of one letter are left out.
_ALGEBRA = re.compile(
    r"[abeijnqruvwxyz](?![a-zA-Z])| [xyzin]\W*$| ?[-+*×^] ?\{?\d*[a-z]\W*$| - [\d.]+\W*$|/[a-cei-kn-rt-z]\W*$"
    r"| ?[-+] ?\d*(?:\\(?!text)[a-z]|[√π])| ?\\(?:ln|log|sin|cos|tan|pm|[dt]?frac|alpha|beta|theta)(?![a-z])"
)
_LIST = re.compile(r"\$?(?:[,;] (?:or |and )?\$?-?[\d.]++\$?)++(?: (?:or|and) \$?-?[\d.]+)?[)\]}$.\\ ]*$")
_ALTERNATIVE = re.compile(
    r"%?(?: [a-z]{1,12})?\$?,? \(?or (?:maybe |perhaps |possibly )?\$?|%? (?:to|and) \$?(?=[\d.,]+ ?\w*\W*$)"
)
_FORMULA = re.compile(r"^(?!.*(?:=|\\approx)).*(?:\\[a-z]|[a-z] ?[-+*/^<>] ?\d|^[<>≤≥])")
_ASIDE = re.compile(r"\([^()\n]{0,200}\)|<<[^<>\n]{0,200}>>")
_BOLD = re.compile(r"\*\*([^*\n]{0,60}\d[^*\n]{0,60})\*\*(?!:)")
_LAST_DIGIT = re.compile(r".*\d", re.DOTALL)
_NOT_AN_AMOUNT = re.compile(
    r"(?:\b(?:not|isn't|step|agent|round) \$?|[a-z_^]|\^[{(]-?|\\sqrt\{|√|frac\{|\}\{|[a-zπ]/)$", re.I
)


class Amount(NamedTuple):
    value: Decimal | None
    """None for a hedge, or for arithmetic that was left undone."""
    after: str
    """What follows, which may be a unit."""


def stated_amount(statement: Statement) -> Amount | None:
    text = _SIGN.sub("-", tidy(plain(statement.text)))
    if statement.boxes and re.search(r"\d!", text):  # Elsewhere it is an exclamation.
        return Amount(None, "")
    if amount := _leading(text):
        return amount
    if statement.boxes and _FORMULA.search(text):
        return Amount(None, "")
    if re.match("unknown|undefined|unclear", text):
        return Amount(None, "")
    if not statement.labelled or refuses(text):
        return None
    return _concluding(statement.text.partition(". ")[0])


def unstated_amount(reply: str) -> Amount | None:
    """The number that a finished reply ends on, unless it goes on to give up."""
    tail = reply[-LONGEST:]
    if (
        (check := _CHECK.search(tail))
        and re.search(r"\d", tail[: check.start()])
        and "\n" not in tail[check.end() :]
    ):
        tail = tail[: check.start()]
    if not (digit := _LAST_DIGIT.match(tail)):
        return _leading(plain(tail)) if len(tail.split()) <= 6 and not refuses(tail) else None
    start = max(tail.rfind("\n", 0, digit.end()) + 1, tail.rfind(". ", 0, digit.end()) + 1)
    if refuses(tail[start:]) or (start == 0 and len(reply) > LONGEST):
        return None
    return _concluding(tail[start:].partition("\n")[0])


def _leading(text: str) -> Amount | None:
    """The number that a text opens with, or the result of the sum that it opens with."""
    start = 0
    for _ in range(10):
        if preamble := _PREAMBLE.match(text, start):
            start = preamble.end()
        if not (number := NUMBER.match(text, start) or SPELT.match(text, start)):
            return None
        if not (working := _WORKING.match(text, number.end())):
            return _amount(number, text)
        start = working.end()
    return None


def _concluding(sentence: str) -> Amount | None:
    """The number in bold, or else the last one outside brackets."""
    if "**" in sentence and (bold := _BOLD.findall(sentence)):
        sentence = bold[-1]
    text = tidy(plain(sentence))
    if (result := _RESULT.search(text)) and "=" not in text and (amount := _leading(text[result.end() :])):
        return amount
    if "(" in text or "<" in text:
        outside = _ASIDE.sub("", text)
        text = outside if re.search(r"\d", outside) and "^(" not in text else text
    numbers = [
        number
        for number in NUMBER.finditer(text)
        if not _NOT_AN_AMOUNT.search(text, max(0, number.start() - 8), number.start())
    ]
    if not numbers:
        return None
    if len(numbers) > 1 and " or " in text and (earlier := _amount(numbers[-2], text)).value is None:
        return earlier
    return _amount(numbers[-1], text)


def _amount(number: re.Match[str], text: str) -> Amount:
    amount, after = value(number), text[number.end() :]
    is_part = _UNWORKED.match(after) or _ALGEBRA.match(after) or _LIST.match(after)
    return Amount(None if amount is None or is_part or _hedged(amount, after) else amount, after)


def _hedged(amount: Decimal, after: str) -> bool:
    """Whether another answer is offered. "0.5 or 50%" and "90 minutes, or 1.5 hours" say one thing twice."""
    if not (joint := _ALTERNATIVE.match(after)) or not (other := NUMBER.match(after, joint.end())):
        return False
    unit, other_unit = (
        re.match(r"%| ?(?!or |to |and )[a-z]+|", text) for text in (after, after[other.end() :])
    )
    if (
        unit
        and other_unit
        and unit[0] != other_unit[0]
        and (unit[0] or other_unit[0] == "%")
        and other_unit[0]
    ):
        return False
    second = value(other)
    return second is None or not (close(amount, second) or (after[0] == "%" and close(amount, second * 100)))
