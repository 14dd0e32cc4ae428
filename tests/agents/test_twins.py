import unicodedata
from itertools import count
from random import Random

import pytest

from moot.agents.config import TaskSettings
from moot.agents.plugins import FunctionRef
from moot.agents.problem import Problem
from moot.agents.tasks.loading import load_problems
from moot.agents.tasks.twins import twin_key
from support.runs import write_rows

RESPELLINGS = {
    "apostrophe": lambda q, options: (q.replace("'", "’"), options),
    "quotes": lambda q, options: (q.replace('"x"', "“x”"), options),
    "decomposed": lambda q, options: (unicodedata.normalize("NFD", q), options),
    "full width": lambda q, options: (q.replace("+", "＋").replace("?", "？"), options),
    "spaces": lambda q, options: (q.replace("+", " +\u00a0").replace("?", " ?"), options),
    "minus": lambda q, options: (q.replace("-", "−").replace("*", " × "), options),
    "no mark": lambda q, options: (q.removesuffix("?"), options),
    "full stop": lambda q, options: (q.replace("?", ".").upper(), options),
    "options": lambda q, options: (q, options[::-1]),
    "inline options": lambda q, options: (f"{q} A) {options[1]} B) {options[0]}", []),
}


@pytest.mark.parametrize("respell", RESPELLINGS.values(), ids=RESPELLINGS)
def test_twins_fall_on_one_side_of_the_split(tmp_path, respell):
    random, rows = Random(0), []
    for number in range(100):
        question = f"Zoé's \"x\" is {number}+{random.randrange(99)}*2-1. What's it?"
        options = [f"{random.random()}", "none"]
        for text, choices in ((question, options), respell(question, options)):
            rows.append({"question": text, "options": choices, "category": str(number)})
    task = TaskSettings(source=write_rows(tmp_path / "twins.jsonl", rows))
    train, test = ({p.category for p in load_problems(task, split)} for split in ("train", "test"))
    assert not train & test
    assert 8 < len(test) < 35


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1+12?", "11+2?"),
        ("1 2", "12"),
        ("What is 5!", "What is 5"),
        ("1.5", "15"),
        ("a-b", "b-a"),
        ("é", "e"),
    ],
)
def test_different_problems_stay_different(one, other):
    assert twin_key(Problem("", one)) != twin_key(Problem("", other))


def test_options_are_part_of_a_problem():
    assert twin_key(Problem("", "Pick.", options=("a", "b"))) != twin_key(
        Problem("", "Pick.", options=("a", "c"))
    )


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_endless_function_with_a_limit_ends(shuffle):
    source = FunctionRef.of("mine:rows", lambda: ({"question": f"What is {n}+1?"} for n in count()))
    assert len(list(load_problems(TaskSettings(source=source, limit=5, shuffle=shuffle), "train"))) == 5
