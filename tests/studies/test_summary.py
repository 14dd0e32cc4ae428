import pytest

from moot.agents.problem import Problem
from moot.agents.trace import Trace, Turn
from moot.studies.summary import summarise


def traces(outcomes, samples):
    turns = (Turn(1, "a", "m", "", None, "stop", 10, 3), Turn(2, "a", "m", "", None, "stop", 20, 4))
    return [
        Trace(Problem(str(n), "?"), turns, "1" if right else None, right, sample)
        for n, right in enumerate(outcomes)
        for sample in range(samples)
    ]


@pytest.mark.parametrize("samples", [1, 5])
def test_repeating_the_same_outcomes_does_not_shrink_the_error(samples):
    row = summarise("t", "debate", traces([True, True, True, False], samples))
    assert (row["n"], row["accuracy"], row["stderr"], row["unanswered"]) == (4, 0.75, 0.25, 0.25)
    assert (row["prompt_tokens"], row["completion_tokens"]) == (30, 7)
