"""A table's row as a problem, in Moot's own columns or in those of a public task."""

import re
from collections import Counter
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any

from ..digest import digest
from ..errors import InputError
from ..problem import Kind, Problem
from . import cells
from .kinds import infer_kind
from .tables import Columns, Row, Rows

SUMMARISE = "Summarise this article in three or four sentences.\n\n"
_NAMES = {
    "question": ("question", "problem", "input", "prompt", "article"),
    "answer": ("answer", "gold", "target", "answerkey", "highlights"),
    "id": ("id", "question_id", "unique_id"),
    "options": ("options", "choices"),
    "category": ("category", "subject"),
    "kind": ("kind",),
}
_LETTERS = "abcdefghij"
_KNOWN = {name for names in _NAMES.values() for name in names} | {"solution", "program", "context", *_LETTERS}
_OPTION_LINE = re.compile(r"\n\(([A-Z])\) ")


def problem_columns(renamed: dict[Any, str], header: tuple[str, ...] = ()) -> Columns:
    return Columns(_KNOWN, _NAMES["question"], renamed, header)


def question_id(question: str, options: tuple[str, ...]) -> str:
    """The id of a problem that has none. Unlike a row's number, it survives rows being added above it."""
    return f"{digest(question, options):016x}"


def read_problems(rows: Rows, source: str, columns: Columns, kind: Kind | None) -> Iterator[Problem]:
    """Check each row as it streams past. Only a hash of each id is kept."""
    seen, copies = set[int](), Counter[str]()
    for place, row in rows:
        try:
            for ours, theirs in columns.renamed.items():
                if ours not in row and not seen:
                    cells.require(row, [theirs])
            given = _cell(row, "id")
            fields = _fields(row, kind)
            id = given or question_id(fields[0], fields[3])
            if hash(id) in seen:
                if given:
                    raise ValueError(f"the id {given!r:.60} was used by an earlier row.")
                copies[id] += 1
                id = f"{id}-{copies[id] + 1}"
            seen.add(hash(id))
            problem = Problem(id, *fields)
            cells.check_gold(problem)
        except ValueError as error:
            raise InputError(f"{source}, {place}: {error}") from None
        yield problem
    if not seen:
        raise InputError(f"{source} has no problems.")


def _raw(row: Row, field: str) -> Any:
    for name in _NAMES[field]:
        if name in row:
            return row[name]
    return None


def _cell(row: Row, field: str) -> str | None:
    return cells.text(_raw(row, field), field)


def _fields(row: Row, kind: Kind | None) -> tuple[str, str | None, Kind, tuple[str, ...], str | None]:
    if row.keys().isdisjoint(_NAMES["question"]):
        cells.require(row, ["question"])
    row = _published(row)
    if not (question := _cell(row, "question")):
        raise ValueError("the question is empty.")
    gold, options = _cell(row, "answer"), cells.options(_raw(row, "options"))
    if gold and (final := re.search(r"(?:^|\s)#### *(\S+)\Z", gold)):  # GSM8K's worked solution.
        gold = final[1]
    kind = kind or cells.kind(row.get("kind")) or infer_kind(question, gold, options)
    return question, gold, kind, options, _cell(row, "category")


def _published(row: Row) -> Row:
    """A row in Moot's columns, if its own are those of a public task."""
    if isinstance(stem := row.get("question"), dict) and {"stem", "choices"} <= stem.keys():  # ARC's files
        try:
            choices = {key: [choice[key] for choice in stem["choices"]] for key in ("label", "text")}
        except (KeyError, TypeError):
            raise ValueError("each of the question's choices needs a label and a text.") from None
        row = row | {"question": stem["stem"], "choices": choices}
    choices, answer = row.get("choices"), _raw(row, "answer")
    if isinstance(choices, dict) and isinstance(labels := choices.get("label"), list):  # ARC: A-D or 1-4
        letters = dict(zip(map(str, labels), ascii_uppercase, strict=False))
        return row | {"options": choices.get("text"), "answer": letters.get(str(answer), answer)}
    if {"choices", "subject"} <= row.keys() and re.fullmatch("[0-9]", str(answer)):  # MMLU counts from 0.
        return row | {"answer": ascii_uppercase[int(answer)]}
    if {"problem", "solution", "answer"} <= row.keys():  # MATH-500
        return {"kind": "math"} | row
    if {"program", "context"} <= row.keys():  # RealFP
        return {"kind": "estimate"} | row
    if "question" not in row and (article := cells.text(row.get("article"), "article")):  # CNN/DailyMail
        return {"kind": "open"} | row | {"question": SUMMARISE + article}
    if "a" in row and "b" in row and _raw(row, "options") is None:  # A column for each option.
        options = [cells.text(row.get(letter), letter) for letter in _LETTERS]
        while options and options[-1] is None:
            options.pop()
        return row | {"options": options}
    if "target" in row and isinstance(text := row.get("input"), str):  # BBH lists options in its input.
        question, *listed = _OPTION_LINE.split(text)
        in_order = "".join(listed[::2]) == ascii_uppercase[: len(listed) // 2]
        if listed and in_order and answer in [f"({letter})" for letter in listed[::2]]:
            return row | {"question": question, "options": listed[1::2]}
    return row
