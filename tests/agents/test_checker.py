"""Users' checkers and judges, and the sandbox that a checker runs code in."""

import re
from dataclasses import replace
from functools import partial

import pytest

from moot.agents import TaskSettings, code_in, run_python
from moot.agents.checking import checker_of
from moot.agents.debate.trace import Trace
from moot.agents.debate.transcript import render
from moot.agents.errors import InputError
from moot.agents.plugins import FunctionRef
from moot.agents.problem import Problem
from moot.cluster.recipe.loading import load_recipe
from moot.runtime.teams.regrading import regraded
from moot.trainers.config import GrpoSettings
from moot.trainers.grpo.rewards import Rewards
from support.debates import SUM, play, play_team

RIGHT, WRONG = (f"Use this:\n```python\ndef f(n):\n    return n {sign} 2\n```" for sign in "+-")


def passes(problem, reply):
    return run_python(f"{code_in(reply)}\n{problem.extra['tests']}").error is None


def checker(function):
    return checker_of(TaskSettings(checker=FunctionRef.of_callable(function)))


def coding(function=passes):
    return Problem(
        "f", "Write f.", kind="open", extra={"tests": "assert f(1) == 3"}, checker=checker(function)
    )


@pytest.mark.parametrize(("reply", "right"), [(RIGHT, True), (WRONG, False), ("", False)])
async def test_a_checker_decides_the_debate_and_the_reward(reply, right):
    trace, _ = await play(lambda *_: reply, coding())
    assert trace.correct is right
    assert (await Rewards.of(GrpoSettings()).score(coding(), render(trace), 0)).total == right


async def test_a_checker_overrules_the_gold_and_reads_the_whole_reply():
    problem = replace(SUM, checker=checker(lambda _, reply: "Said by" in reply and "7" in reply))
    assert [(await play([[n], [n], [n]], problem))[0].correct for n in (5, 7)] == [False, True]


async def test_a_stored_debate_keeps_its_mark_until_another_checker_is_given():
    trace, _ = await play(lambda *_: WRONG, coding())
    stored, team = Trace.from_record(trace.to_record()), load_recipe().team()
    assert stored.problem == coding() and stored.problem.checker.function is None
    assert regraded(stored, stored.problem, team).correct is False
    assert regraded(stored, coding(lambda *_: True), team).correct is True


def test_callables_of_one_name_are_told_apart_by_their_code():
    def longer_than(limit):
        return lambda _, reply: len(reply) > limit

    def shorter(limit, _, reply):
        return len(reply) < limit

    functions = [longer_than(1), longer_than(2), partial(shorter, 1), partial(shorter, 2)]
    functions += [lambda _, reply: "a" in reply, lambda _, reply: "b" in reply]
    assert len({checker(function) for function in functions}) == len(functions)
    assert checker(longer_than(1)) == checker(longer_than(1))


def misspelt(problem, reply):
    return len(replly)  # noqa: F821


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (misspelt, "NameError: name 'replly' is not defined (test_checker.py"),
        (lambda *_: "yes", "returned 'yes'"),
    ],
)
async def test_a_fault_in_a_users_function_is_shown(function, said):
    own = FunctionRef.of_callable(function)
    team = load_recipe({"debate": {"score": True}, "judges": {"own": {"function": own}}}).team()
    trace, _ = await play([[5]] * 3)
    for work in (
        play(lambda *_: RIGHT, coding(function)),
        play_team(team, lambda *_: "The answer is 5.", SUM, 0, lambda seat: seat.name),
        Rewards.of(GrpoSettings(reward=own)).score(SUM, render(trace), 0),
    ):
        with pytest.raises(InputError, match=re.escape(said)):
            await work


async def test_the_reward_of_an_open_answer_is_the_judges_score_of_the_verdict():
    problem = Problem("p", "Hello?", kind="open")
    trace, _ = await play(lambda name, *_: "Go away." if name == "agent_1" else "Hello!", problem)
    rewards = Rewards.of(GrpoSettings(), lambda _, reply: {"Hello!": 0.7}[reply])
    assert (await rewards.score(problem, render(trace), 0)).total == 0.7
    assert (await rewards.score(problem, render(trace)[:-20], 0)).total == 0


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True: pass", "Timeout"),
        ("x = 'a' * 10**10", "Memory"),
        ("while True: print('a' * 10_000)", "Memory"),
        ("open({path!r}, 'w').write('x')", "Error"),
        ("import os\nprint(os.environ['PATH'])", "Error"),
        ("import socket", "ModuleNotFound"),
        ("def f(:", "Expected"),
    ],
)
def test_the_sandbox_stops_what_a_program_must_not_do(code, error, tmp_path):
    assert error in run_python(code.format(path=str(tmp_path / "file")), seconds=0.3).error
    assert not list(tmp_path.iterdir())


def test_code_is_found_among_prose_and_other_blocks():
    reply = "Run:\n```sh\nls\n```\nso\n```python\nf(1)\n```\n"
    reply += "1. Define:\n   ```py\n   def f(n):\n       print(n)\n   ```"
    assert run_python(code_in(reply) + "f(3)").output == "3\n"
    assert code_in("x = 1") == "x = 1"
