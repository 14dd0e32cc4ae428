"""What each step measured, kept in the stage's `curves.jsonl`."""

import json
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from ...runtime.store.folder import Folder

Measurements = dict[str, Any]
"""One step's. The names depend on the method, and on the user's own rewards."""


def read_curves(stage: Folder) -> list[Measurements]:
    lines = stage.read("curves.jsonl").splitlines() if stage.exists("curves.jsonl") else []
    return [json.loads(line) for line in lines]


def write_curves(stage: Folder, rows: list[Measurements]) -> None:
    stage.write("curves.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode())


def first_and_last(rows: list[Measurements], name: str) -> tuple[float | None, float | None]:
    """A curve's mean over the first and the last fifth of training, since one step is mostly noise."""
    fifth = max(1, len(rows) // 5)
    return known_mean(row[name] for row in rows[:fifth]), known_mean(row[name] for row in rows[-fifth:])


def known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
