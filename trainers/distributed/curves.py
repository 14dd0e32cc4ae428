"""What each step measured, kept in the stage's `curves.jsonl`."""

import json
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from ...runtime.store.folder import Folder

Row = dict[str, Any]


def read_curves(stage: Folder) -> list[Row]:
    lines = stage.read("curves.jsonl").splitlines() if stage.exists("curves.jsonl") else []
    return [json.loads(line) for line in lines]


def write_curves(stage: Folder, rows: list[Row]) -> None:
    stage.write("curves.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode())


def first_and_last(rows: list[Row], *names: str) -> dict[str, float | None]:
    """Each curve's mean over the first and the last fifth of training, since one step is mostly noise."""
    fifth = max(1, len(rows) // 5)
    ends = {"first": rows[:fifth], "last": rows[-fifth:]}
    return {f"{end}_{name}": known_mean(row[name] for row in ends[end]) for name in names for end in ends}


def known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
