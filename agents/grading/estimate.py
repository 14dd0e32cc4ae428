"""The `estimate` kind. An answer is a number in the gold answer's unit, right within a factor of ten."""

from functools import lru_cache
from math import isfinite
from typing import Any

from ..problem import Problem
from .amounts import Amount, stated_amount, unstated_amount
from .number import same as same
from .numerals import tidy, whole_value
from .statements import HEDGED, Statement, plain
from .units import convert, units


def stated(statement: Statement, problem: Problem) -> str | None:
    amount = stated_amount(statement)
    if amount and not amount.after:
        amount = amount._replace(after=tidy(plain(statement.after)))
    return _answer(amount, problem)


def unstated(reply: str, problem: Problem) -> str | None:
    return _answer(unstated_amount(reply), problem)


def _answer(amount: Amount | None, problem: Problem) -> str | None:
    if amount is None:
        return None
    size = None if amount.value is None else _in_gold_unit(float(amount.value), amount.after, problem)
    return f"{size:.12g}" if size is not None and isfinite(size) else HEDGED


def _in_gold_unit(size: float, after: str, problem: Problem) -> float | None:
    """A number with no known unit is taken to be in the gold's. One of another dimension is no answer."""
    wanted = _reference(problem.gold)[1] if problem.gold else None
    if problem.gold and wanted is None:
        return size / 100 if after.lstrip().startswith(("%", "percent")) else size
    given = list(units(after.removeprefix("$")))
    converted = (convert(size, unit, wanted) for unit in reversed(given))
    return next((each for each in converted if each is not None), None) if given else size


@lru_cache(maxsize=4096)
def _reference(text: str) -> tuple[float | None, Any]:
    amount = stated_amount(Statement(text, False))
    if amount is None or amount.value is None:
        return None, None
    return float(amount.value), next(reversed(list(units(amount.after))), None)


def gold(problem: Problem) -> str | None:
    size, _ = _reference(problem.gold or "")
    return f"{size:.12g}" if size is not None and isfinite(size) else None


def meets(answer: str, reference: str) -> bool:
    a, b = whole_value(answer), whole_value(reference)
    if a is None or b is None:
        return False
    return (a < 0) == (b < 0) and abs(a) <= 10 * abs(b) and abs(b) <= 10 * abs(a)
