"""A row's gold answer: in a column of its own, in a worked solution, or as a log's closing reply."""

import re
from typing import Any, NamedTuple

from ..grading.boxes import box_at, row_ending_in
from ..grading.notation import numeric_kind
from ..reasoning import split_reasoning
from . import cells
from .columns import Row, Table, folded
from .conversations import is_conversation, read_messages
from .layout import Layout

_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
_FINAL = re.compile(r"(?:^|\s)#### *(\S+)\Z")


class Gold(NamedTuple):
    text: str | None
    was_number: bool
    is_reply: bool
    is_boxed: bool


def find_gold(row: Row, layout: Layout, table: Table, reply: str | None, extra: Row) -> Gold:
    """It takes what it reads out of `extra`, and puts a `reply` there that is not the gold."""
    value = _in_its_column(row, layout, table) if layout.gold else _in_reward_model(layout, extra)
    gold, is_reply, boxed = cells.text(value, layout.gold or "answer"), layout.gold_is_reply, None
    if layout.solution and (worked := cells.prose(row[layout.solution])):
        boxed = _boxed(worked)
        if not (layout.gold or gold) and (gold := boxed or _short(worked)):
            del extra[layout.solution]
    if reply and gold:
        extra.setdefault("reply", reply)
    elif reply:
        gold, is_reply = split_reasoning(reply).text.strip() or None, True
    if gold and is_reply and (boxed := _boxed(gold)):
        gold = boxed
    gold = None if gold in _SPREADSHEET_ERRORS else final_answer(gold)
    return Gold(gold, isinstance(value, int | float), is_reply, bool(boxed))


def final_answer(gold: str | None) -> str | None:
    """GSM8K's gold is a worked solution, which ends in its answer."""
    return final[1] if gold and "####" in gold and (final := _FINAL.search(gold)) else gold


def _in_its_column(row: Row, layout: Layout, table: Table) -> Any:
    value = row[column := layout.gold or ""]
    if type(value) is int and (names := table.class_names.get(column)):
        if not 0 <= value < len(names):  # The hub gives an unlabelled row -1.
            return None
        return value if layout.options or layout.option_columns else names[value]
    if layout.gold_is_list and isinstance(value, str) and value.startswith(("['", '["', "{'", '{"')):
        value = cells.parsed(value)
    return _one_answer(value, folded(column)) if isinstance(value, list | dict) else value


def _in_reward_model(layout: Layout, extra: Row) -> Any:
    """verl's ground truth may also be tests, which are for a checker."""
    if not (layout.reward_model and isinstance(model := cells.parsed(extra[layout.reward_model]), dict)):
        return None
    if isinstance(truth := _one_answer(model.get("ground_truth"), "answers"), list | dict):
        return None
    del extra[layout.reward_model]
    return truth


def _one_answer(value: Any, column: str) -> Any:
    """OlympiadBench lists the parts of one answer. SQuAD and BIG-bench list its spellings."""
    if is_conversation(value):
        return "\n\n".join(message["content"] for message in read_messages(value))
    if isinstance(value, dict) and (inner := value.keys() & {"text", "value", "target"}):
        value, column = value[min(inner)], "answers"
    if not isinstance(value, list) or any(isinstance(item, list | dict) for item in value):
        return value
    if column == "final_answer":
        return ", ".join(cells.text(item, "answer") or "" for item in value)
    return next(iter(value), None) if len(value) < 2 or column in ("answers", "target") else value


def _short(solution: str) -> str | None:
    gold = final_answer(solution)
    return gold if gold != solution or numeric_kind(solution) == "number" else None


def _boxed(solution: str) -> str | None:
    """What is in the last `\\boxed{}`, with any that are listed beside it."""
    if (start := solution.rfind("\\boxed")) < 0 or not (last := box_at(solution, start)):
        return None
    return ", ".join(box.inside for box in row_ending_in(last, solution)) or None
