"""The kind of answer and the format of numbers, from a column as a whole."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.agents import InputError, is_correct, read_answer
from moot.agents.grading import gold_answer
from moot.agents.tasks import reader
from moot.agents.tasks.kinds import infer_kind
from support.files import load

SUM = "Tom has 3 boxes of 12 eggs. How many eggs has he?"
SEATS = "How many seats can I add, and what happens to my bill?"


def with_golds(*golds, **task):
    return load([{"question": f"Q{n}?", "answer": gold} for n, gold in enumerate(golds)], **task)


@pytest.mark.parametrize(
    ("question", "kind"),
    [
        (SEATS, "open"),
        ("How many seats can I add to plan 1002?", "open"),
        ("I was charged $49 twice on order 1002. How much will I get back?", "open"),
        ("How much does the Pro plan cost?", "open"),
        ("How do I calculate VAT at 20% on 3 invoices?", "open"),
        ("Write a function to compute the sum of 2 lists.", "open"),
        ('def count(x):\n    """How many of 2 and 3 divide x."""', "open"),
        ("How many moons has Mars? Why so few?", "open"),
        ("How many planets are there? Explain the 2006 change.", "open"),
        ("Plan A: 5 seats. Plan B: 9 seats. Which suits a startup?", "open"),
        ("What is the capital of Peru?", "open"),
        ("What is 91+24*13?", "number"),
        (SUM, "number"),
        (f"{SUM} Give a whole number.", "number"),
        ("I have 3 apples and buy 2. How many do I have?", "number"),
        ("How many legs has a spider?", "number"),
        ("Calculate 15% of 80.", "number"),
        ("Which is a gas?\nA. iron\nB. neon", "choice"),
        ("Is neon a gas? Answer yes or no.", "text"),
        ("Solve x^2=2, and put the answer in \\boxed{}.", "math"),
        ("How many users does the Team plan allow, and at what price?", "open"),
        ("How many seats are there plus what does each cost", "open"),
        ("How many seats are included? Please give details.", "open"),
        ("How long does shipping take to 90210?", "open"),
        ("How much does the Pro plan cost for 5 users?", "open"),
        ("Calculate the impact of inflation on housing in 2024.", "open"),
        ("Evaluate this essay for 5th grade: The cat sat.", "open"),
        ("What is the main difference between Python 2 and 3?", "open"),
        ("What's the best product for a 3 year old?", "open"),
        ("Implement a function to find the sum of 2 lists.", "open"),
        ("Calculate the square root of 144.", "number"),
        ("How long is a drive of 120 km at 60 km an hour? Round to the nearest hour.", "number"),
    ],
)
def test_with_no_gold_a_question_is_open_unless_its_answer_is_evidently_short(question, kind):
    assert infer_kind(question, None) == kind


def test_the_rest_of_a_file_settles_a_question_with_no_gold():
    def kinds(*questions, **task):
        return [problem.kind for problem in load(list(questions), **task)]

    assert set(kinds("How many users does the Pro plan allow?", *["Where is my invoice?"] * 4)) == {"open"}
    assert kinds(*[SUM] * 4, "Pens cost 2 and Al buys 3. The bill?", SEATS)[-2:] == ["number", "open"]
    assert kinds(SUM, checker="operator:contains") == ["open"]
    assert kinds(SUM, checker="operator:contains", kind="number") == ["number"]
    assert [p.kind for p in with_golds(1, 2, None)] == ["number"] * 3


def test_golds_after_the_sample_keep_their_own_kind(monkeypatch):
    monkeypatch.setattr(reader, "SAMPLE_ROWS", 2)
    assert [p.kind for p in with_golds(None, None, 4)] == ["open", "open", "number"]


@pytest.mark.parametrize(
    ("golds", "kinds"),
    [
        (["025", "113", "007"], ["number"] * 3),
        (["007", "Bond", "M"], ["text"] * 3),
        (["064", "1 + 3i", "-3,1"], ["math"] * 3),
        (["5", "\\frac{1}{2}", "(3,-1)", "i", "1,2", "9", "8"], ["math"] * 7),
        (["9 (apples)", "4 (pens)"], ["number"] * 2),
        (["1", "2", "3", "18 dollars"], ["number"] * 4),
        (["4", "Lima", "\\pi", "It rains. " * 20], ["number", "text", "math", "open"]),
        (["SELECT a, b FROM t WHERE x = 1 AND y = 2"], ["text"]),
        (["2020-01-02", "1.2.3", "B-52"], ["text"] * 3),
        (["No; they remember things for many months at a time."] * 4 + ["No"], ["open"] * 5),
    ],
)
def test_a_column_has_one_kind_unless_it_really_mixes_them(golds, kinds):
    assert [problem.kind for problem in with_golds(*golds)] == kinds


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("025", "25", "250"),
        ("25\\%", "25", "26"),
        ("$20$", "20.0", "2"),
        ("6 - 5i", "-5i+6", "6+5i"),
        ("9 (apples)", "9", "8"),
    ],
)
def test_a_gold_with_no_kind_is_graded_by_value(gold, right, wrong):
    [problem] = with_golds(gold)
    marks = [is_correct(read_answer(f"\\boxed{{{each}}}", problem), problem) for each in (right, wrong)]
    assert marks == [True, False]


@pytest.mark.parametrize(
    ("delimiter", "cells", "task", "golds"),
    [
        (";", ["1,125", "0,125", "3,50 €", "12.000"], {}, ["1.125", "0.125", "3.5", "12000"]),
        (";", ["3,5", "-1.250,75", "12 000", "7", "8,5 %"], {}, ["3.5", "-1250.75", "12000", "7", "8.5"]),
        (";", ["1,5 kg", "1.200", "2", "3", "4"], {}, ["1.5", "1200", "2", "3", "4"]),
        (";", ["1,125", "3.5", "12.000"], {}, ["1125", "3.5", "12"]),
        (";", ["1,125", "12.000"], {"decimal_mark": ","}, ["1.125", "12000"]),
        (";", ["1,125", "12.000"], {"decimal_mark": "."}, ["1125", "12"]),
        ("\t", ["1,125", "0,25"], {}, ["1.125", "0.25"]),
        ("\t", ["1,125", "12.000"], {}, ["1125", "12"]),
        ("\t", ["1,125", "3,5"], {"kind": "number"}, ["1.125", "3.5"]),
        ("\t", ["(5)", "2.5-", "３６", "n/a", "#DIV/0!", "1"], {}, ["-5", "-2.5", "36", None, None, "1"]),
    ],
)
def test_numbers_are_read_by_their_files_convention(read, delimiter, cells, task, golds):
    table = "".join(
        f"{row}{delimiter}{cell}\n"
        for row, cell in zip(["question", *"pqrstu"], ["answer", *cells], strict=False)
    )
    problems = read("a.csv", table, **task)
    assert [(gold_answer(p), p.kind) for p in problems] == [(gold, "number") for gold in golds]


@pytest.mark.parametrize("cells", [["7", "1,125"], ["7", "12.000"], ["3,5", "1,125", "2.5"]])
def test_a_number_that_its_file_does_not_settle_is_refused(read, cells):
    with pytest.raises(InputError, match=r"line 3: .* set task.decimal_mark"):
        read("a.csv", "question;answer\n" + "".join(f"Q;{cell}\n" for cell in cells))


def test_numbers_that_a_file_holds_as_numbers_have_no_convention():
    assert [p.gold for p in with_golds("0,5", 1.125, "1.125")] == ["0.5", "1.125", "1125"]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.decimals(-(10**7), 10**7, places=3), max_size=5), st.sampled_from([".", " ", ""]))
def test_whatever_a_german_spreadsheet_writes_is_read_back(numbers, grouping):
    cells = [f"{number:,f}".translate({ord(","): grouping, ord("."): ","}) for number in numbers]
    read = [float(gold_answer(problem)) for problem in with_golds("0,5", *cells)]
    assert read == [0.5, *map(float, numbers)]
