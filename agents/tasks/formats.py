"""A table's rows as problems. A sample of its first rows settles what a cell cannot say alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from string import ascii_uppercase
from typing import Self

from ..config import TaskSettings
from ..errors import InputError
from ..problem import Kind, Problem
from . import cells
from .columns import Table, folded
from .decimals import NumberFormat
from .drafts import SUMMARISE as SUMMARISE
from .drafts import Draft, draft_of_problem, draft_of_row
from .ids import Ids
from .ids import question_id as question_id
from .kinds import ColumnKinds
from .labels import Labels, distinct_labels, is_classification
from .layout import Layout
from .options import first_number, numbered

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
        conventions, ids = _Conventions.of(sample, self._task, table, labels), Ids()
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
            by_number = any(draft.gold and draft.gold.isdecimal() for draft in sample)
            return Labels.given(task.labels, self._golds if by_number else ())
        if not self._has_classes(table, sample):
            return None
        names = table.class_names.get(sample[0].layout.gold or "") or self._golds
        return Labels(tuple(names)) if len(names) > 1 else None

    def _has_classes(self, table: Table, sample: Sequence[Draft]) -> bool:
        task, first = self._task, sample[0]
        if task.kind not in (None, "text") or first.options:
            return False
        if "label" in task.columns or first.layout.gold in table.class_names:
            return True
        return "answer" not in task.columns and is_classification(sample)

    @cached_property
    def _golds(self) -> list[str]:
        """From every row, whatever the limit, so that a rare label is offered on every problem."""

        def golds(table: Table) -> Iterable[str | None]:
            sample, drafts = _sampled(self._drafts(table))
            wanted = sample and (self._task.labels or self._has_classes(table, sample))
            return (draft.gold for _, draft in drafts) if wanted else ()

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
    except InputError as error:
        fault = error

    def again() -> _Drafts:
        yield from taken
        if fault:
            raise fault
        yield from drafts

    return [draft for _, draft in taken], again()


@dataclass(frozen=True)
class _Conventions:
    """How one table writes its answers."""

    task: TaskSettings
    labels: Labels | None
    numbers: NumberFormat
    kinds: ColumnKinds
    numbers_options: bool
    """Whether a gold answer in digits is an option's number, and not its text."""
    first_option: int | None

    @classmethod
    def of(cls, sample: Sequence[Draft], task: TaskSettings, table: Table, labels: Labels | None) -> Self:
        free = [draft for draft in sample if not draft.options]
        replies = any(draft.gold_is_reply for draft in free)
        kinds = ColumnKinds.of(((draft.question, draft.gold) for draft in free), replies)
        typed = (draft.gold for draft in free if draft.gold and not draft.gold_was_number)
        if task.decimal_mark:
            numbers = NumberFormat(task.decimal_mark, reads_commas=task.decimal_mark == ",")
        elif (task.kind or kinds.usual) == "math":
            numbers = NumberFormat()
        else:
            numbers = NumberFormat.of(typed, table.delimiter == ";", task.kind in ("number", "estimate"))
        if numbers != NumberFormat():
            either = replace(numbers, mark=numbers.mark or ".")
            kinds = ColumnKinds.of(
                ((d.question, d.gold and either.with_point(d.gold)) for d in free), replies
            )
        return cls(task, labels, numbers, kinds, *_option_numbers(sample))

    def problem(self, draft: Draft, id: str) -> Problem:
        gold, kind, labels = draft.gold, self.task.kind or draft.kind, draft.labels
        if self.labels and not draft.options:
            gold, kind, labels = gold and self.labels.named(gold), "text", self.labels.names
        elif draft.options:
            if gold and gold.isdecimal() and self.numbers_options:
                gold = ascii_uppercase[numbered(gold, draft.options, self.first_option, "options")]
        elif gold and kind in (None, "number", "estimate") and not draft.gold_was_number:
            gold = self.numbers.with_point(gold)
        return Problem(
            id,
            draft.question,
            gold,
            kind or self._kind(draft, gold),
            draft.options,
            draft.category,
            history=draft.history,
            labels=labels,
            extra=draft.extra,
            checker=draft.checker,
        )

    def _kind(self, draft: Draft, gold: str | None) -> Kind:
        if gold is None and self.task.checker:
            return "open"
        return self.kinds.kind(draft.question, gold, draft.options)


def _option_numbers(sample: Sequence[Draft]) -> tuple[bool, int | None]:
    """Whether the golds that are in digits number the options, and the number of the first."""
    drafts = [d for d in sample if d.options and d.gold and d.gold.isdecimal() and len(d.gold) < 10]
    numbers = [(int(draft.gold or 0), len(draft.options)) for draft in drafts]
    if not drafts:
        return False, None
    layout = drafts[0].layout
    are_texts = all(draft.gold in draft.options for draft in drafts)
    in_range = sum(number <= among for number, among in numbers) >= 0.9 * len(numbers)
    # A program that stores a list and a number, as MMLU and HellaSwag do, counts from 0.
    by_program = layout.options and (drafts[0].gold_was_number or layout.gold_is_label)
    first = first_number(numbers, 0 if by_program else layout.first_option)
    return layout.gold_is_index or (in_range and not are_texts), first
