from dataclasses import replace
from typing import get_args

import pytest

from moot.agents.debate.transcript import CONSENSUS, END, Rung, render
from moot.agents.errors import InputError
from moot.cluster.recipe.loading import load_recipe
from moot.trainers.config import GrpoSettings
from moot.trainers.distributed.schedule import warm_up_and_decay
from moot.trainers.grpo.rewards import (
    Rewards,
    as_verdict,
    right_verdict,
    right_within_limit,
    tags_present,
    well_formed,
)
from moot.trainers.grpo.schedules import format_weight, token_limit

VOICE = "<|Agent 1 Solution|>: The answer is 1.\n\n"


@pytest.mark.parametrize("rung", get_args(Rung))
def test_every_rung_earns_both_rewards(debate, rung):
    trace = debate()
    text = render(trace, rung)
    assert (well_formed(trace.problem, text), right_verdict(trace.problem, text)) == (1, 1)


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
    assert (well_formed(problem, text), right_verdict(problem, text)) == rewards


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        (f"{VOICE}{CONSENSUS}: 2", 1),
        ("So 3-2 = 1, and", 1),
        ("So 3-2 = 1", 0),
        ("<|Agent 1 Solution|>: 10.", 0),
    ],
    ids=["outvoted", "in passing", "perhaps cut", "only in a tag"],
)
def test_the_papers_reward_takes_the_answer_anywhere(debate, text, reward):
    assert right_within_limit(debate().problem, text) == reward


async def test_the_papers_method_is_one_setting(debate):
    recipe, trace = load_recipe("quickstart", ["method=paper"]), debate()
    assert load_recipe({"method": "paper"}).sft.keep == "majority" != recipe.sft.keep
    assert {rung: weight for rung, weight in recipe.sft.ladder if weight} == {"full": 1}
    cut = await Rewards.of(recipe.grpo).score(trace.problem, render(trace).partition(CONSENSUS)[0], 1)
    assert cut.parts == {"well_formed": 0, "right": 1}
    assert [tags_present(trace.problem, render(trace, rung)) for rung in ("full", "one_voice")] == [1, 0]


async def test_a_users_reward_is_added_and_a_missing_part_is_not_zero(debate, tmp_path, monkeypatch):
    (tmp_path / "my_rewards.py").write_text("def mine(problem, text):\n    return problem.category\n")
    monkeypatch.syspath_prepend(tmp_path)
    rewards, trace = Rewards.of(GrpoSettings(extra_rewards={"my_rewards:mine": 0.5})), debate()

    async def total(value):
        return (await rewards.score(replace(trace.problem, category=value), render(trace), 0.25)).total

    assert [await total(value) for value in (4, None, float("nan"))] == [3.25, None, None]
    with pytest.raises(InputError, match="must return a number"):
        await total("high")


@pytest.mark.parametrize(("reward", "message"), [("judge", "needs a judge"), ("verdit", "verdict")])
def test_a_reward_that_cannot_work_is_refused_with_the_recipe(reward, message):
    with pytest.raises(InputError, match=message):
        load_recipe(None, {"grpo.reward": reward})


def test_a_stepped_schedule_holds_each_level():
    settings = GrpoSettings(steps=6, levels=3, first_limit=300, last_limit=100)
    assert [token_limit(settings, step) for step in range(6)] == [300, 300, 200, 200, 100, 100]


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


@pytest.mark.parametrize(
    ("reply", "earned"),
    [
        ("So the answer is 1.</s>", 1),
        ("So the answer is 1.", 0),
        ("The answer is 2.</s>", 0),
        ("1 <|endofdebate|>", 0),
    ],
)
def test_a_model_without_tags_earns_for_a_right_reply_that_it_ended(debate, reply, earned):
    assert right_verdict(debate().problem, as_verdict(reply, "</s>")) == earned
