from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.agents import Problem, read_answer
from moot.agents.debate.personas import PAPER
from moot.agents.debate.sums import working
from moot.agents.debate.trace import Trace, Turn
from moot.agents.debate.transcript import render, verdict_text
from moot.agents.tasks.arithmetic import steps, worked_examples


@pytest.mark.parametrize("persona", PAPER)
def test_every_persona_gives_the_same_working(persona):
    question, reply = next(worked_examples("##+#*#-##", persona))
    work = steps(question.removeprefix("What is ").removesuffix("?"))
    lines = [f"{step.sum}={step.result}" for step in work[:-1]] + [work[-1].sum]
    assert working(reply, str(work[-1].result)) == "\n".join(lines)
    assert working(reply, str(work[-1].result), last=2) == "\n".join(lines[-2:])


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("She sold 48 / 2 = 24, so 48 + 24 = 72.", "48/2=24\n48+24=72"),
        ("1,200 * 1.5 = 1,800.", "1,200*1.5=1,800"),
        ("67+4*7 = 67+28 = 95", "67+28=95"),
        ("5-9 = -4, and again 5-9 = -4", "5-9=-4"),
        ("(2+3) * 4 + 1 = 21", ""),
        ("2 x 3 + 4 = 10", ""),
        ("2^3 + 1 = 9", ""),
        ("1/2 = 50%", ""),
        ("Paris.", ""),
    ],
)
def test_only_whole_sums_are_taken(reply, expected):
    assert working(reply, "0") == expected


@settings(derandomize=True)
@given(
    st.lists(
        st.tuples(st.sampled_from(["+", "-", "*", " + ", " - ", " * "]), st.integers(0, 99)),
        min_size=1,
        max_size=40,
    )
)
def test_a_true_sum_is_never_cut_into_a_false_one(terms):
    expression = "7" + "".join(f"{operator}{number}" for operator, number in terms)
    value = steps(expression.replace(" ", ""))[-1].result
    for line in working(f"So {expression} = {value}.", "x").splitlines():
        left, right = line.split("=")
        assert steps(left)[-1].result == Fraction(right)


@pytest.mark.parametrize(
    ("kind", "answer"), [("number", "-19"), ("choice", "B"), ("text", "two eggs"), ("math", "\\frac{1}{2}")]
)
def test_the_bare_verdict_of_the_sums_rung_is_read(kind, answer):
    problem = Problem("", "Which?", answer, kind, ("one", "two") * (kind == "choice"))
    trace = Trace(problem, (Turn(1, "a", "m", "1+1 = 2", answer, persona="plain"),), answer, True)
    assert render(trace, "sums").startswith("<|Agent 1 Solution|>: 1+1=2\n\n")
    assert (
        read_answer(verdict_text(render(trace, "sums")), problem)
        == read_answer(f"The answer is {answer}.", problem)
        is not None
    )


def test_a_reply_with_no_sums_stays_whole():
    trace = Trace(
        Problem("", "Where?"), (Turn(1, "a", "m", "Paris.", "Paris", persona="plain"),), "Paris", None
    )
    assert render(trace, "sums") == render(trace, "one_voice")
