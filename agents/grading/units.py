"""Reading the unit after a number. Pint looks up single names, and never sees a model's expression."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

_TERM = re.compile(
    r"\s*(?P<joint>/|per |[*×·]|(?<= ))?\s*(?P<prefix>(?:square|sq\.?|cubic|cu\.?) )?"
    r"(?P<name>(?:metric|nautical|light|fluid)[ -][a-z]+|[A-Za-zµμ]{1,20}|%)"
    r"(?: ?\^ ?[{(]?(?P<power>-?[1-4])[})]?|(?P<digit>[23])\b| (?P<suffix>squared|cubed)\b)?"
)
_POWERS = {"sq": 2, "cu": 3}
# English words that are also units, or that Pint reads as a prefix and a unit.
_WORDS = {"a", "as", "at", "am", "are", "I", "us", "its", "has", "pass", "cats", "units", "dots", "turns"}
_ALIASES = {"sqft": "square_foot", "kph": "kilometer_per_hour", "hrs": "hour", "yrs": "year", "kgs": "kg"}


@cache
def _registry() -> Any:
    from pint import UnitRegistry

    return UnitRegistry()


@lru_cache(maxsize=4096)
def _named(name: str) -> Any:
    from pint import PintError

    name = re.sub("[ -]", "_", name).replace("%", "percent")
    for spelt in () if name in _WORDS else (name, _ALIASES.get(name.lower(), name.lower())):
        try:
            return _registry().Unit(_registry().get_name(spelt))
        except PintError:
            continue
    return None


def units(text: str) -> Iterator[Any]:
    """The unit that opens a text, growing term by term: for "km per hour or so", km and then km/h."""
    unit, start = None, 0
    for _ in range(5):
        term = _TERM.match(text, start)
        if not term or (term["name"] == "in" and re.match(r" [a-z\d]", text[term.end() :])):
            return
        if (named := _named(term["name"])) is None:
            return
        power = int(
            term["power"] or term["digit"] or _POWERS.get((term["prefix"] or term["suffix"] or "")[:2], 1)
        )
        named **= -power if term["joint"] in ("/", "per ") else power
        unit, start = named if unit is None else unit * named, term.end()
        yield unit


def convert(amount: float, unit: Any, to: Any) -> float | None:
    """None if the two measure different things. With nothing to convert to, SI base units."""
    from pint import PintError

    try:
        quantity = _registry().Quantity(amount, unit)
        return float((quantity.to_base_units() if to is None else quantity.to(to)).magnitude)
    except (PintError, ArithmeticError):
        return None
