"""A table's rows as problems. A sample of its first rows settles what a cell cannot say alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain

from ..config import TaskSettings
from ..errors import InputError
from ..problem import Problem
from . import cells
from .columns import Table, folded
from .conventions import Conventions
from .drafts import Draft, draft_of_problem, draft_of_row
from .ids import Ids
from .labels import Labels, distinct_labels, is_classification, labelled
from .layout import Layout

SAMPLE_ROWS, SAMPLE_CHARACTERS = 1000, 8_000_000

_Drafts = Iterator[tuple[str, Draft]]


class ProblemReader:
    """Reads a task's tables, which share their labels, as a folder's `train.csv` and `test.csv` do."""

    def __init__(self, task: TaskSettings, tables: Sequence[Table]) -> None:
        self._task, self._tables = task, tables

    def problems(self, table: Table) -> Iterator[Problem]:
        """Checks each row as it streams past. A fault is raised only once its row is reached."""
        sample, drafts = _sampled(self._drafts(table))
        labels = self._labels(table, sample) if sample else None
        conventions, ids = Conventions.of(sample, self._task, table, labels), Ids()
        for place, draft in drafts:
            try:
                problem = conventions.problem(
                    draft, ids.new(draft.id, draft.question, draft.options, draft.history)
                )
                cells.check_gold(problem)
            except ValueError as error:
                raise InputError(f"{table.name}, {place}: {error}") from None
            yield problem
        if not ids:
            raise InputError(f"{table.name} has no problems.")

    def _drafts(self, table: Table) -> _Drafts:
        task, is_first = self._task, True
        layout_of: Callable[[tuple[str, ...]], Layout] = lru_cache(64)(lambda keys: Layout.of(keys, task))
        for place, row in table:
            try:
                if isinstance(row, Problem):
                    draft = draft_of_problem(row, task)
                else:
                    if is_first:
                        names = set(map(folded, row))
                        cells.require(row, (n for n in task.columns.values() if n and folded(n) not in names))
                    draft = draft_of_row(row, layout_of(tuple(row)), task, table)
            except ValueError as error:
                raise InputError(f"{table.name}, {place}: {error}") from None
            is_first = False
            yield place, draft

    def _labels(self, table: Table, sample: Sequence[Draft]) -> Labels | None:
        task = self._task
        if task.labels:
            by_number = any(draft.gold and draft.gold[0].isdecimal() for draft in sample)
            return Labels.given(task.labels, self._golds if by_number else ())
        if not self._has_classes(table, sample):
            return None
        names = table.class_names.get(labelled(sample).layout.gold or "") or self._golds
        return Labels(tuple(names)) if len(names) > 1 else None

    def _has_classes(self, table: Table, sample: Sequence[Draft]) -> bool:
        task, first = self._task, labelled(sample)
        if task.kind not in (None, "text") or first.options:
            return False
        if "label" in task.columns or first.layout.gold in table.class_names:
            return True
        if table.delimiter and not first.layout.gold:  # No later row of a CSV file can have labels.
            return False
        return "answer" not in task.columns and is_classification(sample)

    @cached_property
    def _golds(self) -> list[str]:
        """From every row, whatever the limit, so that a rare label is offered on every problem."""

        def golds(table: Table) -> Iterable[str | None]:
            sample, drafts = _sampled(self._drafts(table))
            wanted = sample and (self._task.labels or self._has_classes(table, sample))
            if not wanted:
                return ()
            # The first rows may all be unlabelled, and the later ones have answers that are no classes.
            sure = self._task.labels or labelled(sample).layout.gold
            return (draft.gold for _, draft in drafts if sure or draft.layout.gold_is_label)

        return distinct_labels(chain.from_iterable(map(golds, self._tables)), self._task.name)


def with_prompts(problem: Problem, task: TaskSettings) -> Problem:
    """A generated problem under `task.system` and `task.template`."""
    try:
        draft = draft_of_problem(problem, task)
    except ValueError as error:
        raise InputError(f"{task.name}: {error}") from None
    return replace(problem, question=draft.question, history=draft.history)


def _sampled(drafts: _Drafts) -> tuple[list[Draft], _Drafts]:
    """The first few, and then all of them again."""
    taken, size, fault = [], 0, None
    try:
        for each in drafts:
            taken.append(each)
            size += each[1].size
            if len(taken) == SAMPLE_ROWS or size > SAMPLE_CHARACTERS:
                break
    except Exception as error:
        fault = error

    def again() -> _Drafts:
        yield from taken
        if fault:
            raise fault
        yield from drafts

    return [draft for _, draft in taken], again()
