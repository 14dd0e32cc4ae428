"""A second table of one task, as a test file is beside the file that was trained on."""

from contextlib import suppress

from ..config import TaskSettings
from ..errors import InputError
from ..problem import Problem
from .columns import Columns, folded
from .layout import problem_columns
from .loading import load_problems
from .sources import tables_of


def posed_like(task: TaskSettings, own: TaskSettings) -> TaskSettings:
    """A table with the columns of a run's `own` is asked and marked as that one is. Another is left alone."""
    if not (task.is_table and own.is_table) or own.reads_as_format_1:
        return task
    with suppress(InputError):  # A run's own rows may be gone, and the other's faults are told later.
        columns = problem_columns(own)
        if _names(task, columns) == _names(own, columns):
            task = task.within(own)
            # A small test file may lack a rare class, which is still an answer that agents may give.
            if not task.labels and (found := set(_labels(task))) and found < set(known := _labels(own)):
                return task.varied(labels=known)
    return task


def _names(task: TaskSettings, columns: Columns) -> set[str]:
    table, *_ = tables_of(task, False, columns).values()
    _, row = next(iter(table), ("", {}))
    return set(map(folded, row.extra if isinstance(row, Problem) else row))


def _labels(task: TaskSettings) -> tuple[str, ...]:
    return next(load_problems(task.varied(shuffle=False))).labels
