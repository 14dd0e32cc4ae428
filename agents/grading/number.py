"""The `number` kind. An answer is a plain decimal, such as 1250 or -0.5."""

import re
from functools import lru_cache

from ..problem import Problem
from .amounts import Amount, stated_amount, unstated_amount
from .numerals import close, spelling, whole_value
from .statements import HEDGED, Statement

# Nearly every answer is a bare whole number, which needs none of the general reading.
_BARE = re.compile(r"\$?(0|-?[1-9][0-9]{0,30})\.?")


def stated(statement: Statement, problem: Problem) -> str | None:
    if bare := _BARE.fullmatch(statement.text):
        return bare[1]
    return _answer(stated_amount(statement))


def unstated(reply: str, problem: Problem) -> str | None:
    if bare := _BARE.fullmatch(reply.rpartition("\n")[2].removeprefix("A: ")):
        return bare[1]
    return _answer(unstated_amount(reply))


def _answer(amount: Amount | None) -> str | None:
    if amount is None:
        return None
    return HEDGED if amount.value is None else spelling(amount.value)


def same(a: str, b: str) -> bool:
    if a.isdigit() and b.isdigit():
        return a.lstrip("0") == b.lstrip("0")
    first, second = whole_value(a), whole_value(b)
    return first is not None and second is not None and close(first, second)


meets = same


def gold(problem: Problem) -> str | None:
    return _gold(problem.gold or "")


@lru_cache(maxsize=4096)
def _gold(text: str) -> str | None:
    if bare := _BARE.fullmatch(text):
        return bare[1]
    return _answer(stated_amount(Statement(text.rpartition("####")[2], False))) or None
