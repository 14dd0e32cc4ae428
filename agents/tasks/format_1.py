"""Problems as runs of format 1 read them. Such a run resumes only while its problems stay the same."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from string import ascii_uppercase
from typing import Any

from ..config import TaskSettings
from ..errors import InputError
from ..problem import Kind, Problem
from . import cells, options
from .arithmetic import is_sum
from .columns import Columns, Row, Table, folded
from .drafts import SUMMARISE
from .golds import final_answer
from .ids import Ids
from .kinds import LETTERED, check_not_a_list, is_letter, is_prose

_NAMES = {
    "question": ("question", "problem", "input", "prompt", "article"),
    "answer": ("answer", "gold", "target", "answerkey", "highlights"),
    "id": ("id", "question_id", "unique_id"),
    "options": ("options", "choices"),
    "category": ("category", "subject"),
}
_NUMBER = re.compile(
    r"[-+\u2212]?[$€£¥]? ?[-\u2212]?(?:(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d*)?|\.\d+)"
    r"(?:[eE][-+]?\d{1,3})? ?[%€]?|-?\d+/[1-9]\d*"
)
_LATEX = re.compile(r"\\[a-zA-Z]{2,}|\w\^[\w{(-]|\bsqrt\(|[√π]")
_ASKS_NUMBER = re.compile(r"\bhow (?:many|much|old|far)\b|\b(?:calculate|compute)\b", re.IGNORECASE)


def columns(task: TaskSettings) -> Columns:
    mapped = set(map(folded, task.columns.values()))
    others = (name for name in _NAMES["question"][1:] if name not in mapped)
    own = [folded(task.columns.get("question", "question")), *others]
    return Columns(own, own, task.header, keeps_names=True, format_1=True)


def problems(table: Table, task: TaskSettings) -> Iterator[Problem]:
    ids, ours = Ids(), {folded(theirs): role for role, theirs in task.columns.items()}
    for place, item in table:
        given = asdict(item) | {"options": list(item.options)} if isinstance(item, Problem) else item
        named = ((folded(key), value) for key, value in given.items())
        row = {ours.get(key, key): value for key, value in named if key in ours or key not in task.columns}
        try:
            row = _published(row)
            if not (question := _cell(row, "question")):
                raise ValueError("the question is empty.")
            gold, choices = final_answer(_cell(row, "answer")), cells.options(_raw(row, "options"))
            kind = (
                task.kind or cells.kind(row.get("kind")) or ("choice" if choices else _kind(question, gold))
            )
            id = ids.new(_cell(row, "id"), question, choices)
            problem = Problem(id, question, gold, kind, choices, _cell(row, "category"))
            cells.check_gold(problem)
        except ValueError as error:
            raise InputError(f"{table.name}, {place}: {error}") from None
        yield problem


def _raw(row: Mapping[str, Any], field: str) -> Any:
    return next((row[name] for name in _NAMES[field] if name in row), None)


def _cell(row: Row, field: str) -> str | None:
    return cells.text(_raw(row, field), field)


def _published(row: Row) -> Row:
    if isinstance(stem := row.get("question"), dict) and {"stem", "choices"} <= stem.keys():
        row = row | {"question": stem["stem"], "choices": options.by_key(stem["choices"])}
    choices, answer = row.get("choices"), _raw(row, "answer")
    if isinstance(choices, dict) and isinstance(labels := choices.get("label"), list):
        letters = dict(zip(map(str, labels), ascii_uppercase, strict=False))
        return row | {"options": choices.get("text"), "answer": letters.get(str(answer), answer)}
    if {"choices", "subject"} <= row.keys() and re.fullmatch("[0-9]", str(answer)):
        return row | {"answer": ascii_uppercase[int(answer)]}
    if {"problem", "solution", "answer"} <= row.keys():
        return {"kind": "math"} | row
    if {"program", "context"} <= row.keys():
        return {"kind": "estimate"} | row
    if "question" not in row and (article := cells.text(row.get("article"), "article")):
        return {"kind": "open"} | row | {"question": SUMMARISE + article}
    if "a" in row and "b" in row and _raw(row, "options") is None:
        return row | {"options": options.in_columns(row, "abcdefghij")}
    if "target" in row and isinstance(text := row.get("input"), str):
        question, inside = options.inside(text, answer)
        return row | {"question": question, "options": list(inside)} if inside else row
    return row


def _kind(question: str, gold: str | None) -> Kind:
    if gold is None:
        if LETTERED.search(question[-5000:]):
            return "choice"
        return "number" if is_sum(question) or _ASKS_NUMBER.search(question) else "text"
    if _NUMBER.fullmatch(gold):
        return "number"
    if is_letter(question, gold):
        return "choice"
    check_not_a_list(gold)
    return "math" if _LATEX.search(gold) else "open" if is_prose(gold) else "text"
