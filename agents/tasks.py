"""Where problems come from."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from . import arithmetic
from .errors import InputError, suggest
from .problem import Problem
from .settings import OPERATIONAL, Settings

Split = Literal["train", "test", "all"]
"""`train` and `test` never overlap. `all` is a whole file, or the training split of a named task."""

NAMED = ("arithmetic",)


class TaskSettings(Settings):
    source: str = "arithmetic"
    """A task's name, or the path of a problem file."""
    limit: Annotated[int | None, OPERATIONAL] = Field(default=None, ge=1)
    """The most problems to take. The default is all of a file, or 1,000 generated ones."""
    shape: str = Field(default="##+##*##+##-##*##", pattern=arithmetic.SHAPE)
    """The difficulty of `arithmetic`: an expression with `#` for each digit."""
    holdout: float = Field(default=0.2, gt=0, lt=1)
    """The share of a file that a run which trains keeps back for evaluation."""

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, value: Any) -> Any:
        return {"source": value} if isinstance(value, str) else value

    @property
    def is_file(self) -> bool:
        return self.source not in NAMED

    @property
    def name(self) -> str:
        return Path(self.source).stem if self.is_file else self.source

    def identity(self) -> dict[str, Any]:
        # A file may move or grow between runs. Each saved debate is checked against its problem instead.
        return super().identity() | ({"source": "a file"} if self.is_file else {})


def load_problems(task: TaskSettings, split: Split = "all", seed: int = 0) -> Iterator[Problem]:
    """A task's problems, streamed in the same order on every call."""
    if task.source == "arithmetic":
        part = "test" if split == "test" else "train"
        return islice(arithmetic.problems(task.shape, seed, part), task.limit or 1000)
    problems = _read(task.source)
    if split != "all":
        problems = (p for p in problems if (p.key % 1000 < task.holdout * 1000) == (split == "test"))
    return islice(problems, task.limit)


def worked_examples(task: TaskSettings, persona: str, count: int) -> tuple[tuple[str, str], ...]:
    if task.source != "arithmetic":
        return ()
    return tuple(islice(arithmetic.worked_examples(task.shape, persona), count))


def _read(path: str) -> Iterator[Problem]:
    if not Path(path).is_file():
        raise InputError(f"'{path}' is neither a file nor a task. {suggest(path, NAMED)}")
    with Path(path).open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                try:
                    row = json.loads(line)
                    gold = str(row["answer"]).rpartition("####")[2].strip() if "answer" in row else None
                    yield Problem(
                        str(row.get("id", number)), row["question"], gold, row.get("kind", "number")
                    )
                except (ValueError, KeyError, TypeError) as error:
                    raise InputError(f"{path}, line {number}: not a JSON problem ({error}).") from None
