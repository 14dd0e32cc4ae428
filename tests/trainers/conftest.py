import pytest

from moot.agents.debate.trace import Trace, Turn
from moot.agents.problem import Problem


@pytest.fixture(scope="session")
def debate():
    """Makes a debate in which three agents all give `answer` to a problem whose gold answer is 1."""

    def make(number=0, answer="1", question=None, says="I say"):
        problem = Problem(str(number), question or f"Pick {number}", "1", "number")
        turns = tuple(Turn(1, name, "model", f"{says} {answer}", answer, persona=name) for name in "abc")
        return Trace(problem, turns, answer, answer == "1")

    return make
