"""Figures and tables as every study shows them. Names and phrases from a user's data stay text."""

import json
from collections.abc import Iterable

from rich.table import Table
from rich.text import Text

from .stats import Statistic


def figure(statistic: Statistic, form: str = ".1f", scale: float = 100, unit: str = "") -> str:
    """A figure with its interval, if it has one."""
    if not statistic.known:
        return "undefined"
    ends = ", ".join(f"{end * scale:{form}}" for end in statistic.interval or ())
    return f"{statistic.value * scale:{form}}{unit}" + (f" ({ends})" if ends else "")


def table(headings: Iterable[str], rows: Iterable[Iterable[object]], names: int = 1) -> Table:
    """The first `names` columns are words, set to the left."""
    grid = Table(box=None, pad_edge=False)
    for column, heading in enumerate(headings):
        grid.add_column(heading, justify="left" if column < names else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(escaped(str(cell))) for cell in row))
    return grid


def escaped(text: str) -> str:
    """With line breaks and control characters written out."""
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)
