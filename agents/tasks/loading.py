"""Where problems come from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from heapq import merge, nsmallest
from itertools import islice
from pathlib import Path
from typing import Literal

from ..checking import checker_of
from ..config import HUB, NAMED, TaskSettings, file_stem
from ..digest import digest
from ..errors import InputError, suggest
from ..plugins import load_function
from ..problem import Problem
from . import arithmetic
from .formats import problem_columns, read_problems
from .hub import hub_rows
from .public import PAPER_BBH
from .tables import Columns, Rows, read_table, table_format
from .twins import TwinRule, key_of

Split = Literal["train", "test", "all"]
"""`train` and `test` never overlap. `all` is everything, or the training split of a task that has one."""
MOST_GENERATED = 100_000
"""How far a user's function is read to find or to shuffle a limited number of problems."""


def load_problems(
    task: TaskSettings, split: Split = "all", seed: int = 0, twins: TwinRule = "normalized"
) -> Iterator[Problem]:
    """A task's problems, streamed in the same order on every call. A higher limit only adds to them."""
    problems, checker = _unchecked(task, split, seed, twins), checker_of(task)
    return (p if p.checker else replace(p, checker=checker) for p in problems) if checker else problems


def _unchecked(task: TaskSettings, split: Split, seed: int, twins: TwinRule) -> Iterator[Problem]:
    if task.source == "arithmetic":
        part = "test" if split == "test" else "train"
        return islice(arithmetic.problems(task.shape, seed, part), task.limit or 1000)
    if task.tasks:
        limited = [part.varied(limit=part.limit or task.limit) for part in task.tasks]
        streams = [_within(part.name, load_problems(part, split, seed, twins)) for part in limited]
        return islice(_interleave(streams, [part.weight for part in task.tasks]), task.limit)
    subsets = {name: _choose(each, task, split, twins) for name, each in _subsets(task, split).items()}
    streams = [_within(name, problems) if name else problems for name, problems in subsets.items()]
    return islice(_interleave(streams, [1] * len(streams)), task.limit)


def worked_examples(task: TaskSettings, persona: str, count: int) -> tuple[tuple[str, str], ...]:
    if task.source != "arithmetic":
        return ()
    return tuple(islice(arithmetic.worked_examples(task.shape, persona), count))


def _subsets(task: TaskSettings, split: Split) -> dict[str, Iterator[Problem]]:
    """The problems of each subset by name. A task that is all of a piece has one, with no name."""
    columns = problem_columns(task.columns, task.header)
    if dataset := task.dataset:
        part = dataset.train if dataset.train and split != "test" else dataset.test
        named = bool(task.subsets) or len(dataset.subsets) > 1
        tables = {
            name if name and named else "": (dataset.path, hub_rows(dataset.path, name, part, columns))
            for name in task.subsets or dataset.subsets or [None]
        }
    elif task.is_file:
        tables = {name: (path, read_table(path, columns)) for name, path in _files(task).items()}
    else:
        tables = {"": (task.source, _function_rows(task.source, columns))}
    return {name: read_problems(rows, source, columns, task.kind) for name, (source, rows) in tables.items()}


def _files(task: TaskSettings) -> dict[str, str]:
    path, local = Path(task.source), "://" not in task.source
    if local and not path.exists():
        hub = f" For a hub dataset, write {HUB}{path}." if len(path.parts) == 2 and not path.suffix else ""
        hint = "" if path.suffix else hub or f" {suggest(task.source, NAMED)}"
        raise InputError(f"'{task.source}' is neither a file nor a task.{hint}")
    if not (local and path.is_dir()):
        if task.subsets:
            raise InputError(f"{task.source} is one file, so it has no subsets.")
        return {"": task.source}
    files = {file_stem(file.name): str(file) for file in sorted(path.iterdir()) if table_format(file.name)}
    if not files:
        raise InputError(f"The folder {path} holds no problem files.")
    names = task.subsets or (PAPER_BBH if files.keys() >= set(PAPER_BBH) else files)
    if missing := next((name for name in names if name not in files), None):
        raise InputError(f"{path} has no subset '{missing}'. {suggest(missing, files)}")
    return {name: files[name] for name in names}


def _function_rows(name: str, columns: Columns) -> Rows:
    rename = columns.namer()
    for number, item in enumerate(load_function(name)(), 1):
        if not isinstance(item, Problem | dict):
            raise InputError(f"{name} must yield dictionaries or Problems, not {item!r:.60}.")
        row = item if isinstance(item, dict) else asdict(item) | {"options": list(item.options)}
        yield f"item {number}", rename(row)


def _choose(
    problems: Iterator[Problem], task: TaskSettings, split: Split, twins: TwinRule
) -> Iterator[Problem]:
    if task.is_function and task.limit:  # It may never end, and a search of it must.
        problems = islice(problems, max(MOST_GENERATED, 10 * task.limit))
    if split != "all" and not task.has_test_split:
        # By the question's hash, so that copies of a question fall on one side however the source changes.
        problems = (
            p for p in problems if (key_of(p, twins) % 1000 < task.holdout * 1000) == (split == "test")
        )
    if task.shuffle:
        return iter(nsmallest(task.limit or 10**18, problems, key=lambda problem: digest(problem.id)))
    return problems


def _within(name: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    """Problems whose ids cannot clash with those of another part."""
    return (replace(p, id=f"{name}/{p.id}", category=p.category or name) for p in problems)


def _interleave(streams: Sequence[Iterator[Problem]], weights: Sequence[float]) -> Iterator[Problem]:
    """Every prefix is in the weights' proportions, until a stream ends and the others go on."""

    def timed(problems: Iterator[Problem], weight: float) -> Iterator[tuple[float, Problem]]:
        return (((index + 0.5) / weight, problem) for index, problem in enumerate(problems))

    return (problem for _, problem in merge(*map(timed, streams, weights), key=lambda pair: pair[0]))
