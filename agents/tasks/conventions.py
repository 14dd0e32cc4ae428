"""How one table writes its answers, as a sample of its rows shows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Self

from ..config import TaskSettings
from ..problem import Kind, Problem
from .columns import Table
from .decimals import NumberFormat, in_a_number_column
from .drafts import Draft
from .kinds import ColumnKinds
from .labels import Labels
from .options import first_number, numbered


@dataclass(frozen=True)
class Conventions:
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
        numbers = _number_format(free, task, table, task.kind or kinds.of_golds)
        # 3,5 and (5) look like numbers only once they are read as such.
        either = replace(numbers, mark=numbers.mark or ".")
        golds = [
            draft.gold and either.with_point(in_a_number_column(draft.gold) or draft.gold) for draft in free
        ]
        if golds != [draft.gold for draft in free]:
            as_numbers = ColumnKinds.of(zip((draft.question for draft in free), golds, strict=True), replies)
            kinds = as_numbers if as_numbers.of_golds == "number" else kinds
        return cls(task, labels, numbers, kinds, *_option_numbers(sample, table))

    def problem(self, draft: Draft, id: str) -> Problem:
        gold, kind, labels = draft.gold, self.task.kind or draft.kind, draft.labels
        if self.labels and not draft.options:
            gold, kind, labels = gold and self.labels.named(gold), "text", self.labels.names
        elif draft.options:
            if gold and gold.isdecimal() and self.numbers_options:
                gold = ascii_uppercase[numbered(gold, draft.options, self.first_option, "options")]
        elif gold and kind in (None, "number", "estimate", "math") and not draft.gold_was_number:
            if (kind or self.kinds.of_golds) in ("number", "estimate"):
                gold = in_a_number_column(gold)
            gold = gold and self.numbers.with_point(gold)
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
        if gold is None and self.task.checker and not draft.options:
            return "open"
        return self.kinds.kind(draft.question, gold, draft.options)


def _number_format(
    sample: Sequence[Draft], task: TaskSettings, table: Table, kind: Kind | None
) -> NumberFormat:
    if task.decimal_mark:
        return NumberFormat(task.decimal_mark, reads_commas=task.decimal_mark == ",")
    semicolons = table.delimiter == ";"
    if kind == "math" and not semicolons:  # Among formulas, 0,1 is a list.
        return NumberFormat()
    typed = (draft.gold for draft in sample if draft.gold and not draft.gold_was_number)
    return NumberFormat.of(typed, semicolons, task.kind in ("number", "estimate"))


def _option_numbers(sample: Sequence[Draft], table: Table) -> tuple[bool, int | None]:
    """Whether the golds that are in digits number the options, and the number of the first."""
    drafts = [d for d in sample if d.options and d.gold and d.gold.isdecimal() and len(d.gold) < 10]
    numbers = [(int(draft.gold or 0), len(draft.options)) for draft in drafts]
    if not drafts:
        return False, None
    if (layout := drafts[0].layout).gold in table.class_names:
        return True, 0
    are_texts = all(draft.gold in set(map(_bare, draft.options)) for draft in drafts)
    in_range = sum(number <= among for number, among in numbers) >= 0.9 * len(numbers)
    # A program that stores a list and a number, as MMLU and HellaSwag do, counts from 0.
    by_program = layout.options and (drafts[0].gold_was_number or layout.gold_is_label)
    first = first_number(numbers, 0 if by_program else layout.first_option)
    return layout.gold_is_index or (in_range and not are_texts), first


def _bare(option: str) -> str:
    """Without what stands around a number, as in $3 or 3 apples."""
    return found[1] if (found := re.fullmatch(r"\D*(\d+)(?:\.0+)?\D*", option[:100])) else option
