"""The classes of a classification task."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self
from unicodedata import normalize

from ..errors import InputError, suggest
from .drafts import Draft
from .kinds import ColumnKinds
from .options import first_number, numbered

MOST_LABELS = 1000


def is_classification(sample: Sequence[Draft]) -> bool:
    """Whether a file's golds are classes. A `label` may also be a score, or the answer to a sum."""
    layout, golds = labelled(sample).layout, [draft.gold for draft in sample if draft.gold is not None]
    if any(draft.options or draft.kind not in (None, "text") for draft in sample):
        return False
    usual = ColumnKinds.of(("", gold) for gold in golds).of_golds
    repeats = 0 < 2 * len(set(golds)) <= len(golds)
    if usual in ("number", "math"):
        whole = all(gold.removeprefix("-").isdigit() for gold in golds)
        few = repeats and len(set(golds)) <= 10
        return whole and (layout.is_text or few if layout.gold_is_label else layout.is_text and few)
    if layout.gold_is_label:
        return usual != "open" or repeats
    return layout.is_text and (not layout.gold or (repeats and usual != "open"))


def labelled(sample: Sequence[Draft]) -> Draft:
    """In JSON, an unlabelled row may lack the column."""
    return next((draft for draft in sample if draft.layout.gold), sample[0])


def distinct_labels(golds: Iterable[str | None], source: str) -> list[str]:
    """Sorted, so that the order of the rows does not matter, and each in its first spelling."""
    found: dict[str, str] = {}
    for gold in filter(None, golds):
        found.setdefault(_key(gold), gold)
        if len(found) > MOST_LABELS:
            raise InputError(
                f"{source} has more than {MOST_LABELS:,} different labels. If they are answers and not "
                "classes, name their column as the answer in task.columns."
            )
    return [found[key] for key in sorted(found, key=lambda key: key.zfill(20) if key.isdigit() else key)]


@lru_cache(maxsize=4096)
def _key(label: str) -> str:
    return " ".join(normalize("NFKC", label).casefold().replace("_", " ").split()).rstrip(".") or label


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]
    first: int | None = None
    """The number of the first, in a file that gives them by number."""

    @classmethod
    def given(cls, names: Sequence[str], golds: Collection[str]) -> Self:
        numbers = [(int(gold), len(names)) for gold in golds if gold.isdecimal() and len(gold) < 10]
        return cls(tuple(names), first_number(numbers, None))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {_key(name): name for name in self.names}

    def named(self, gold: str) -> str:
        if name := self._by_key.get(_key(gold)):
            return name
        if gold.isdecimal() and not any(map(str.isdecimal, self.names)):
            return self.names[numbered(gold, self.names, self.first, "labels")]
        raise ValueError(f"the label {gold!r:.60} is not in task.labels. {suggest(gold, self.names):.300}")
