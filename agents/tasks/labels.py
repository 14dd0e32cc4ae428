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
    if any(draft.options or draft.kind not in (None, "text") for draft in sample):
        return False
    layout, golds = labelled(sample).layout, [label for draft in sample if (label := _label(draft.gold))]
    usual, distinct = ColumnKinds.of(("", gold) for gold in golds).of_golds, len(set(golds))
    repeats = 0 < 2 * distinct <= len(golds)
    if usual == "number" and not all(gold.removeprefix("-").isdigit() for gold in golds):
        return False
    if usual in ("number", "math"):
        signs = [layout.is_text, layout.gold_is_label, repeats and distinct <= 10]
        return sum(signs) >= 2
    if layout.gold_is_label:
        return usual != "open" or repeats
    return layout.is_text and (not layout.gold or (repeats and usual != "open"))


def _label(gold: str | None) -> str | None:
    """pandas saves a column with gaps in it as 1.0, 0.0 and NaN."""
    if gold is None or gold.lower() in ("nan", "null"):
        return None
    return gold[:-2] if gold.endswith(".0") and gold[:-2].removeprefix("-").isdigit() else gold


def labelled(sample: Sequence[Draft]) -> Draft:
    """In JSON, an unlabelled row may lack the column."""
    return next((draft for draft in sample if draft.layout.gold), sample[0])


def distinct_labels(golds: Iterable[str | None], source: str) -> list[str]:
    """Sorted, so that the order of the rows does not matter, and each in its first spelling."""
    found: dict[str, str] = {}
    for gold in filter(None, map(_label, golds)):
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

    def named(self, typed: str) -> str | None:
        """The label that a gold answer spells, or None if it is a gap."""
        gold = _label(typed)
        if (name := self._by_key.get(_key(typed)) or self._by_key.get(_key(gold or typed))) or gold is None:
            return name
        if gold.isdecimal() and not any(map(str.isdecimal, self.names)):
            return self.names[numbered(gold, self.names, self.first, "labels")]
        raise ValueError(f"the label {gold!r:.60} is not in task.labels. {suggest(gold, self.names):.300}")
