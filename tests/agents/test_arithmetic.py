from itertools import islice

import pytest

from moot.agents.debate.personas import STYLES
from moot.agents.grading import read_answer
from moot.agents.problem import Problem
from moot.agents.tasks import arithmetic


@pytest.mark.parametrize("shape", ["##+##*##+##-##*##", "#-###", "#*#*#-#*##+#"])
def test_answers_agree_with_python(shape):
    for problem in islice(arithmetic.problems(shape, 0, "train"), 200):
        assert int(problem.gold) == eval(problem.id)
        assert len(problem.id) == len(shape)


def test_a_small_shape_ends_with_no_repeats_and_no_overlap_between_splits():
    train, test = (
        [p.id for p in arithmetic.problems("#+#", seed, s)] for seed, s in [(0, "train"), (1, "test")]
    )
    assert len(train) + len(test) == len({*train, *test}) == 64


@pytest.mark.parametrize("persona", STYLES)
def test_worked_examples_are_right_and_never_test_problems(persona):
    held_out = {problem.question for problem in arithmetic.problems("#+#*#", 0, "test")}
    for question, reply in islice(arithmetic.worked_examples("#+#*#", persona), 16):
        assert read_answer(reply, Problem("", question, kind="number")) == str(eval(question[8:-1]))
        assert question not in held_out
