"""A row's options, in the shapes that public tasks give them, and which of them is right."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from ..digest import digest
from ..grading import gold_answer
from ..problem import Problem
from . import cells

Choices = tuple[tuple[str, ...], str | None]
"""Options, and the gold answer among them."""

_LETTER = re.compile(r"\(?([A-Za-z]) ?(?:\)|[.:] )\s*")
_OPTION_LINE = re.compile(r"\n\(([A-Z])\) ")
_NUMBERED = re.compile(r"(choice|option|opt|ending|sol|mc_answer|)_?(\d{1,2}|[a-z])|(answer|op)_?([a-j])")
_NUMBERINGS = {
    0: [str(n) for n in range(99)],
    1: [str(n) for n in range(1, 99)],
    None: ascii_uppercase.lower(),
}


def option_columns(names: Iterable[str]) -> tuple[list[str], int | None]:
    """Those that hold an option each, as `A`, `B` or `choice0`, `choice1` do, and the first's number."""
    families: dict[str, dict[str, str]] = {}
    for name in names:
        if (found := _NUMBERED.fullmatch(name)) and not name.isdigit():
            families.setdefault(found[1] or found[3] or "", {})[found[2] or found[4]] = name
    for family in families.values():
        for first, marks in _NUMBERINGS.items():
            if len(run := [family[mark] for mark in takewhile(family.get, marks)]) > 1:
                return run, first
    return [], None


def listed(value: Any, gold: str | None) -> Choices:
    """From one cell. ARC gives each option a label, by which its gold answer names it."""
    if value and isinstance(value, list) and isinstance(value[0], dict):
        value = by_key(value)
    if isinstance(value, dict) and isinstance(labels := value.get("label"), list):
        letters = dict(zip(map(str, labels), ascii_uppercase, strict=False))
        value, gold = value.get("text"), letters.get(gold or "", gold)
    return _without_letters(cells.options(value)), gold


def by_key(choices: Any) -> dict[str, list[Any]]:
    try:
        return {key: [choice[key] for choice in choices] for key in ("label", "text")}
    except (KeyError, TypeError):
        raise ValueError("each of the question's choices needs a label and a text.") from None


def in_columns(row: Mapping[str, Any], names: Iterable[str]) -> list[str | None]:
    options = [cells.text(row.get(name), name) for name in names]
    while options and options[-1] is None:
        options.pop()
    return options


def _without_letters(options: tuple[str, ...]) -> tuple[str, ...]:
    """AQuA's options begin with their letters, some of them twice."""
    while len(options) > 1:
        bare = []
        for letter, option in zip(ascii_uppercase, options, strict=False):
            if not (found := _LETTER.match(option)) or found[1].upper() != letter:
                return options
            bare.append(option[found.end() :])
        if not all(bare):
            break
        options = tuple(bare)
    return options


def shuffled(question: str, right: str, wrong: Iterable[str]) -> Choices:
    """In an order that the question seeds, so that the right one is not always the first."""
    options = cells.options(sorted({right, *wrong}, key=lambda option: digest(question, option)))
    letter = ascii_uppercase[options.index(right)]
    # An option such as "C" would be taken for a letter.
    return options, right if gold_answer(Problem("", "", right, "choice", options)) == letter else letter


def scored(question: str, value: Any) -> Choices:
    """From BIG-bench's `target_scores`, or TruthfulQA's lists of `choices` and their `labels`."""
    value = cells.parsed(value)
    if isinstance(value, dict) and all(isinstance(value.get(key), list) for key in ("choices", "labels")):
        value = dict(zip(map(str, value["choices"]), value["labels"], strict=False))
    if not (value and isinstance(value, Mapping) and all(isinstance(s, int | float) for s in value.values())):
        raise ValueError(f"the options must each have a score, and are {value!r:.60}.")
    right = max(value, key=lambda option: value[option])
    wrong = [str(option).strip() for option, score in value.items() if score < value[right]]
    right = str(right).strip()
    return shuffled(question, right, wrong) if 0 < len(wrong) < len(ascii_uppercase) else ((), right)


def inside(question: str, gold: Any) -> tuple[str, tuple[str, ...]]:
    """BBH lists options at the end of its question."""
    stem, *parts = _OPTION_LINE.split(question)
    in_order = "".join(parts[::2]) == ascii_uppercase[: len(parts) // 2]
    if in_order and gold in [f"({letter})" for letter in parts[::2]]:
        return stem.strip(), cells.options(parts[1::2])
    return question, ()


def first_number(numbers: Collection[tuple[int, int]], usual: int | None) -> int | None:
    """Whether golds count from 0 or from 1, given each with how many there are to choose from."""
    if any(number == 0 for number, _ in numbers):
        return 0
    return 1 if any(number == among for number, among in numbers) else usual


def numbered(gold: str, among: Sequence[str], first: int | None, what: str) -> int:
    """The index of the option or label that a gold answer names by its number."""
    if first is None:
        raise ValueError(f"the answer {gold!r} may count {what} from 0 or from 1: give its text instead.")
    if not 0 <= int(gold) - first < len(among):
        raise ValueError(
            f"the answer {gold!r} is not one of the {len(among)} {what}, which count from {first}."
        )
    return int(gold) - first
