"""Problems that are given from Python: a list of rows, a DataFrame or a `datasets.Dataset`."""

from collections.abc import Iterator
from os import PathLike, fspath
from typing import Any, Self

GIVEN = "<rows given from Python>"
"""What a run folder records in their place."""


class GivenRows(str):
    """A source that holds its rows. Stored or sent to another process, it is only the words `GIVEN`."""

    rows: Any

    def __new__(cls, rows: Any) -> Self:
        source = super().__new__(cls, GIVEN)
        source.rows = rows
        return source

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (GIVEN,)

    def __deepcopy__(self, _memo: object) -> Self:
        return self


def as_source(value: Any) -> Any:
    """Wraps rows, so that nothing takes them for a recipe's tables. Any other value stays as it is."""
    if isinstance(value, PathLike):
        return fspath(value)
    is_rows = isinstance(value, list | tuple | Iterator) or hasattr(value, "__array__") or is_dataset(value)
    return GivenRows(value) if is_rows else value


def is_dataset(value: Any) -> bool:
    return hasattr(value, "with_format")
