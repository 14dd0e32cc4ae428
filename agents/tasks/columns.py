"""What a reader expects of a table, and what it gets."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

Row = dict[str, Any]
Rows = Iterator[tuple[str, Row]]
"""Each row with its place in the file, such as `line 7`."""


@dataclass(frozen=True)
class Columns:
    """The columns that a reader knows. They match in any case, and others keep their names."""

    known: Collection[str]
    leading: Sequence[str]
    """Every table has one of these, which is how its header is told from a title."""
    header: Sequence[str] = ()
    """The columns of a CSV file that has no header."""
    keeps_names: bool = False
    """Whether known columns too keep the names that they have in the file."""
    format_1: bool = False
    """Whether to find the header and the rows just as runs of format 1 did."""
    advice: str = ""
    """What to do about a table that has no leading column."""

    def name(self, typed: str) -> str:
        return typed if self.keeps_names or (known := folded(typed)) not in self.known else known

    def leads(self, typed: str) -> bool:
        return folded(typed) in self.leading

    def namer(self) -> Callable[[Row], Row]:
        """Renames a row's keys. Rows nearly always share theirs, so the work is done once."""

        @lru_cache(maxsize=64)
        def names(keys: tuple[str, ...]) -> tuple[str, ...] | None:
            return None if (renamed := tuple(map(self.name, keys))) == keys else renamed

        def rename(row: Row) -> Row:
            keys = None if self.keeps_names else names(tuple(row))
            return dict(zip(keys, row.values(), strict=True)) if keys else row

        return rename


def folded(name: str) -> str:
    """A column's name in lower case, with underscores between its words."""
    return "_".join(name.casefold().replace("-", " ").split())


@dataclass
class Table:
    """Rows that can be read again and again. Reading them fills in what their source says of itself."""

    name: str
    columns: Columns
    read: Callable[["Table"], Rows]
    delimiter: str | None = None
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What the numbers stand for, in each column that a hub dataset declares to be a `ClassLabel`."""

    def __iter__(self) -> Rows:
        return self.read(self)


def class_names(features: Mapping[str, Any]) -> dict[str, Sequence[str]]:
    """From a hub dataset's features, as JSON has them."""
    described = ((name, feature) for name, feature in features.items() if isinstance(feature, dict))
    return {name: feature["names"] for name, feature in described if feature.get("_type") == "ClassLabel"}
