"""Preference pairs and their loss, what stands in for gold in GRPO, and the chat checks."""

import asyncio
import random
from collections import Counter
from dataclasses import replace

import pytest
import torch

from moot.agents.debate.trace import Trace, Turn
from moot.agents.errors import InputError
from moot.agents.plugins import FunctionRef
from moot.agents.problem import Checker, Problem
from moot.trainers.chat.checks import chat_checks
from moot.trainers.chat.prompts import general_prompts
from moot.trainers.config import DpoSettings, GrpoSettings, SftSettings
from moot.trainers.grpo.agreement import with_verdicts, with_votes
from moot.trainers.grpo.problems import contested
from moot.trainers.grpo.rewards import Rewards
from moot.trainers.model.student import Student
from moot.trainers.preferences.loop import MarginTrainer, rows_that_fit
from moot.trainers.preferences.pairs import PreferencePair, preference_pairs

SUM = Problem("sum", "What is 2+3?", None, "number")


def debate(verdict, *rounds, problem=SUM):
    turns = [
        Turn(number, f"agent_{seat}", "model", f"I say {answer}", answer.strip("?") or None, persona="plain")
        for number, answers in enumerate(rounds, 1)
        for seat, answer in enumerate(answers, 1)
    ]
    return Trace(problem, tuple(turns), verdict, None)


def pairs_of(trace):
    return preference_pairs([trace], SftSettings(), 0, left_out := Counter()), left_out


def test_a_pair_is_two_voices_each_with_its_own_verdict():
    (pair,), _ = pairs_of(debate("5", "566", "555"))
    assert (
        pair.chosen == "<|Agent 1 Solution|>: I say 5\n\n<|Consensus|>: The answer is 5.\n\n<|endofdebate|>"
    )
    assert pair.rejected.endswith("I say 6\n\n<|Consensus|>: The answer is 6.\n\n<|endofdebate|>")


@pytest.mark.parametrize(
    ("rounds", "outcome"),
    [
        (["566", "555"], 1),
        (["556"], 1 / 3),
        (["557", "556"], 2 / 3),
        (["555"], "no_loser"),
        (["55?"], "no_loser"),
        (["567"], "no_margin"),
        (["566"], "no_margin"),
    ],
)
def test_the_margin_is_how_the_debate_ended(rounds, outcome):
    pairs, left_out = pairs_of(debate("5", *rounds))
    assert [*(pair.margin for pair in pairs), *left_out] == [pytest.approx(outcome)]


def test_a_judged_open_reply_is_paired_with_one_passed_over():
    (pair,), _ = pairs_of(debate("b", "abc", problem=replace(SUM, kind="open")))
    assert (pair.margin, "<|Consensus|>: b" in pair.chosen, "<|Consensus|>: a" in pair.rejected) == (
        1,
        True,
        True,
    )


def test_the_loss_is_dpo_plus_nll_times_the_margin(tiny_model, tmp_path):
    settings = DpoSettings(beta=0.3, nll_weight=0.7)
    student = Student.load(tiny_model, settings.lora, (), torch.float32)
    pairs = [PreferencePair(SUM, "five", "sixteen", 1), PreferencePair(SUM, "5", "6", 1 / 3)]
    rows = rows_that_fit(student.tokenizer, [*pairs, PreferencePair(SUM, "5", "6" * 99, 1)], 99)
    assert rows["weight"] == pytest.approx([1.5, 0.5])
    shared = {"output_dir": tmp_path, "use_cpu": True, "bf16": False, "gradient_checkpointing": False}
    batch = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 3, "report_to": "none"}
    trainer = MarginTrainer(student.model, student.tokenizer, settings, rows, **shared, **batch)
    assert trainer.args.gradient_accumulation_steps == 6
    torch.manual_seed(0)
    student.restore({name: 0.05 * torch.randn_like(weight) for name, weight in student.trainable.items()})

    def log_probs(side):
        asked, reply = rows[0]["prompt_ids"], rows[0][side]
        logits = student.model(torch.tensor([asked + reply])).logits[0, len(asked) - 1 : -1]
        return logits.log_softmax(-1)[range(len(reply)), reply]

    chosen, rejected = log_probs("chosen_ids"), log_probs("rejected_ids")
    with student.model.disable_adapter():
        before = log_probs("chosen_ids").sum() - log_probs("rejected_ids").sum()
    preference = -torch.nn.functional.logsigmoid(0.3 * (chosen.sum() - rejected.sum() - before))
    loss = trainer.compute_loss(student.model, next(iter(trainer.get_train_dataloader())))
    torch.testing.assert_close(loss, 1.5 * (preference - 0.7 * chosen.mean()), rtol=1e-4, atol=0)


def test_a_verdict_stands_for_gold_only_where_there_is_none():
    problems = [SUM, replace(SUM, gold="9"), replace(SUM, kind="open"), replace(SUM, question="Other?")]
    debates = [debate(verdict) for verdict in ("5", "6", None, None, None, "5")]
    assert [p.gold for p in with_verdicts(problems, debates, GrpoSettings())] == ["5", "9", None, None]
    assert next(with_verdicts([SUM], debates, GrpoSettings(reward="judge"))).gold is None


@pytest.mark.parametrize("seed", range(20))
def test_a_group_votes_for_a_sole_leader_with_two_votes(seed):
    rng = random.Random(seed)
    rollouts = [(rng.randrange(3), rng.choice(["1", "2", "3", None])) for _ in range(12)]
    for index, problem in with_votes([SUM] * 3, rollouts, GrpoSettings()).items():
        counts = Counter(answer for each, answer in rollouts if each == index and answer)
        (leader, most), (_, second), *_ = [*counts.most_common(), (None, 0), (None, 0)]
        assert problem.gold == (leader if most > max(1, second) else None)


@pytest.mark.parametrize(
    ("gold", "answers", "differ"),
    [("5", "56", True), ("5", "55", False), ("5", "67", False), (None, "556", True), (None, "55", False)],
)
def test_screening_keeps_problems_whose_rewards_would_differ(gold, answers, differ):
    problem = replace(SUM, gold=gold)
    rollouts = [Trace(problem, (), answer, gold and answer == gold) for answer in answers]
    assert contested([problem], rollouts) == [problem] * differ


@pytest.mark.parametrize(
    ("id", "passing", "failing"),
    [
        ("instruction_0", "A Lantern in the rain.", "Rain falls."),
        ("instruction_1", '"Yesterday it rained."', "It rained yesterday."),
        ("instruction_2", "Do you like rain?", "Why? Rain is wet."),
        ("instruction_3", "Facts:\n1. Wet\n2. Cold\n3. Grey", "1. Wet\n2. Cold\n3. Grey\n4. Loud"),
        ("instruction_4", "Rain is wet.", "Rain is " + "very " * 8 + "wet."),
        ("instruction_5", "Rain is wet.", "The answer is 5."),
        ("follow_up_Priya", "You are Priya.", "I do not know."),
    ],
)
def test_chat_checks_mark_replies(id, passing, failing):
    check = next(check for check in chat_checks() if check.problem.id == id)
    assert (check.passes(passing), check.passes(failing), check.passes("")) == (True, False, False)


def test_no_chat_check_is_trained_on():
    prompts = general_prompts(10_000)
    assert len({problem.key for problem in prompts}) == len(prompts) == 640
    assert {p.key for p in prompts}.isdisjoint(check.problem.key for check in chat_checks())
    assert general_prompts(5) == prompts[:5]


def test_a_checker_is_shown_only_the_voice_that_won():
    checker = Checker("finds 5", FunctionRef.of("finds", lambda _problem, reply: "5" in reply))
    voices = "<|Agent 1 Solution|>: The answer is 5.\n\n<|Agent 2 Solution|>: The answer is 6."
    for verdict, right in ((5, 1), (6, 0)):
        text = f"{voices}\n\n<|Consensus|>: The answer is {verdict}.\n\n<|endofdebate|>"
        scored = asyncio.run(Rewards.of(GrpoSettings()).score(replace(SUM, checker=checker), text, 0))
        assert scored.total == right


def test_a_reward_with_the_wrong_arguments_is_refused_at_once():
    with pytest.raises(InputError, match=r"must take \(problem, text\)"):
        Rewards.of(GrpoSettings(reward=lambda text: 1))
