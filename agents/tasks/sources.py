"""A task's tables: its files, its hub dataset, its function or the rows that were given from Python."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ..config import HUB, NAMED, TaskSettings, file_stem
from ..errors import InputError, suggest
from ..plugins import load_function
from ..problem import Problem
from .columns import Columns, Table
from .conversations import is_conversation
from .given import GIVEN, GivenRows, is_dataset
from .hub import dataset_rows, hub_rows
from .public import PAPER_BBH
from .tables import file_table, table_format

MOST_GENERATED = 100_000
"""How far a user's function is read to find or to shuffle a limited number of problems."""
_BATCH = 1024


def tables_of(task: TaskSettings, for_test: bool, columns: Columns) -> dict[str, Table]:
    """Each subset's by name. A task that is all of a piece has one, with no name."""
    if dataset := task.dataset:
        split = dataset.train if dataset.train and not for_test else dataset.test
        named = bool(task.subsets) or len(dataset.subsets) > 1
        return {
            name if name and named else "": Table(dataset.path, columns, partial(hub_rows, name, split))
            for name in task.subsets or dataset.subsets or [None]
        }
    if task.is_file:
        return {name: file_table(path, columns) for name, path in _files(task, columns.format_1).items()}
    if task.source == GIVEN:
        return {"": Table(task.name, columns, partial(_python_rows, _given(task)))}
    # It may never end, and a search of it must.
    most = task.limit and max(MOST_GENERATED, 10 * task.limit)
    function = load_function(task.source)
    return {"": Table(task.source, columns, lambda table: islice(_python_rows(function(), table), most))}


def _files(task: TaskSettings, format_1: bool) -> dict[str, str]:
    path, local = Path(task.source), "://" not in task.source
    if local and not path.exists():
        hub = f" For a hub dataset, write {HUB}{path}." if len(path.parts) == 2 and not path.suffix else ""
        hint = "" if path.suffix else hub or f" {suggest(task.source, NAMED)}"
        raise InputError(f"'{task.source}' is neither a file nor a task.{hint}")
    if not (local and path.is_dir()):
        if task.subsets:
            raise InputError(f"{task.source} is one file, so it has no subsets.")
        return {"": task.source}
    # A .txt file is what Excel calls Unicode text, but in a folder it is more often a note.
    found = [file for file in sorted(path.iterdir()) if table_format(file.name) not in (None, ".txt")]
    if format_1:
        found = list({file_stem(f.name): f for f in found if table_format(f.name) != ".xlsx"}.values())
    else:  # Excel and macOS leave files of their own beside a user's.
        found = [file for file in found if not file.name.startswith(("~$", "._"))]
    if not found:
        raise InputError(f"The folder {path} holds no problem files.")
    stems = Counter(file_stem(file.name) for file in found)
    subsets: dict[str, dict[str, str]] = {}
    for file in found:
        name = stem if stems[stem := file_stem(file.name)] == 1 else file.name
        for chosen_by in (stem, name):
            subsets.setdefault(chosen_by, {})[name] = str(file)
    names = task.subsets or (PAPER_BBH if stems.keys() >= set(PAPER_BBH) else stems)
    if missing := next((name for name in names if name not in subsets), None):
        raise InputError(f"{path} has no subset '{missing}'. {suggest(missing, subsets)}")
    return {name: file for chosen in names for name, file in subsets[chosen].items()}


def _given(task: TaskSettings) -> Any:
    if not isinstance(task.source, GivenRows):
        raise InputError(
            "This run's problems were given from Python, and a run does not keep them. Give the same rows "
            "to the recipe from Python again, or save them to a file and set task.source to it."
        )
    if isinstance(splits := task.source.rows, dict):
        raise InputError(f"Give one split of the dataset, and not all of {', '.join(map(str, splits))}.")
    if isinstance(task.source.rows, Iterator):
        raise InputError(
            "Problems are read more than once, and an iterator runs out: give a list of its rows, or the "
            "function that makes it."
        )
    return task.source.rows


def _python_rows(items: Any, table: Table) -> Iterator[tuple[str, Any]]:
    if is_dataset(items):
        yield from dataset_rows(items, table)
        return
    for number, item in enumerate(_records(items) if hasattr(items, "itertuples") else items, 1):
        if isinstance(item, dict):
            item = {str(name): _plain(value) for name, value in item.items()}
        elif isinstance(item, str):
            item = {"question": item}
        elif is_conversation(item):
            item = {"messages": item}
        elif not isinstance(item, Problem):
            raise InputError(f"{table.name} must yield dictionaries or Problems, not {item!r:.60}.")
        yield f"item {number}", item


def _records(frame: Any) -> Iterable[dict[str, Any]]:
    for start in range(0, len(frame), _BATCH):
        batch = frame.iloc[start : start + _BATCH]
        if batch.index.name and batch.index.name not in batch.columns:
            batch = batch.reset_index()
        yield from batch.astype(object).where(batch.notna(), None).to_dict("records")


def _plain(value: Any) -> Any:
    """Lists in place of tuples and of NumPy's arrays, which is what pandas makes of Parquet's lists."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
