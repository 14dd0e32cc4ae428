from typing import get_args

import pytest

from moot.agents.trace_text import CONSENSUS, END, Rung, render
from moot.trainers.rewards import right_verdict, well_formed
from moot.trainers.schedules import format_weight, token_limit, warm_up_and_decay
from moot.trainers.settings import GrpoSettings

VOICE = "<|Agent 1 Solution|>: The answer is 1.\n\n"


@pytest.mark.parametrize("rung", get_args(Rung))
def test_every_rung_earns_both_rewards(debate, rung):
    trace = debate()
    text = render(trace, rung)
    assert (well_formed(text, trace.problem), right_verdict(text, trace.problem)) == (1, 1)


@pytest.mark.parametrize(
    ("text", "rewards"),
    [
        (f"{VOICE}{CONSENSUS}: The answer is 2.\n\n{END}", (1, 0)),
        (f"{VOICE}{CONSENSUS}: The answer is 1", (0, 0)),
        (f"{VOICE}{END}", (0, 0)),
        (f"{VOICE}{CONSENSUS}: No idea.\n\n{END}", (0, 0)),
        (f"{CONSENSUS}: 1\n\n{CONSENSUS}: 2\n\n{END}", (0, 0)),
        (f"Well. {CONSENSUS}: The answer is 1.\n\n{END}", (0, 1)),
        ("", (0, 0)),
    ],
    ids=["right in passing", "cut short", "no verdict", "no answer", "two verdicts", "no first tag", "empty"],
)
def test_only_a_finished_verdict_counts(debate, text, rewards):
    problem = debate().problem
    assert (well_formed(text, problem), right_verdict(text, problem)) == rewards


def test_the_schedule_runs_from_its_first_value_to_its_last():
    settings = GrpoSettings(steps=4)
    assert [token_limit(settings, step) for step in range(4)] == [2000, 1500, 1000, 500]
    assert [format_weight(settings, step) for step in (0, 3)] == pytest.approx([1, 0.05])
    assert token_limit(GrpoSettings(steps=1), 0) == 2000


@pytest.mark.parametrize("steps", [1, 2, 100])
def test_the_learning_rate_reaches_its_peak_and_wastes_no_step(steps):
    shares = [warm_up_and_decay(step, steps) for step in range(steps)]
    assert max(shares) == 1
    assert min(shares) > 0
