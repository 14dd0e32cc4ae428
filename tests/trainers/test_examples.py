from collections import Counter
from dataclasses import replace
from itertools import count, repeat

import pytest
from pydantic import ValidationError

from moot.agents.errors import InputError
from moot.agents.problem import Problem
from moot.agents.tasks.twins import ProblemSet
from moot.trainers.config import GrpoSettings, Ladder, SftSettings
from moot.trainers.distributed.schedule import training_order
from moot.trainers.grpo.problems import choose_problems
from moot.trainers.sft.examples import ladder_examples, usable_debates

THREE_PROBLEMS = GrpoSettings(steps=3, problems_per_step=1)


def choose_debates(traces, settings, held_out):
    left_out = Counter()
    return list(usable_debates(traces, settings, held_out, left_out)), left_out


def test_held_out_and_undecided_debates_are_left_out_and_counted(debate):
    traces = [debate(0), debate(1), debate(2, answer=None), debate(3, answer="2")]
    held_out = ProblemSet.of([Problem("another id", "  PICK   1")])
    assert choose_debates(traces, SftSettings(keep="majority"), held_out) == (
        [traces[0], traces[3]],
        {"held_out": 1, "no_verdict": 1},
    )
    ungraded = replace(traces[3], correct=None)
    assert choose_debates([*traces, ungraded], SftSettings(), held_out)[0] == [traces[0], ungraded]


def test_no_usable_debate_is_bad_input(debate):
    with pytest.raises(InputError, match="1 no verdict"):
        choose_debates([debate(answer=None)], SftSettings(), ProblemSet())


def test_rungs_follow_the_ladder_whatever_order_debates_finished_in(debate):
    debates = [debate(number) for number in range(20)]
    settings = SftSettings(ladder=Ladder(full=2, first_round=0, one_voice=7, verdict=1))
    examples = ladder_examples(debates, settings, seed=0)
    assert Counter(example.rung for example in examples) == {"full": 4, "one_voice": 14, "verdict": 2}
    assert examples == ladder_examples(debates[::-1], settings, seed=0)
    assert examples != ladder_examples(debates, settings, seed=1)


def test_further_draws_of_a_debate_show_its_other_voices(debate):
    settings = SftSettings(examples_per_debate=3, ladder=Ladder(full=0, first_round=0, verdict=0))
    assert len({example.text for example in ladder_examples([debate()], settings, seed=0)}) == 3


def test_a_ladder_needs_a_rung():
    with pytest.raises(ValidationError, match="at least one rung"):
        Ladder(full=0, first_round=0, one_voice=0, verdict=0)


def test_grpo_takes_what_it_needs_from_an_endless_source(debate):
    endless = (replace(debate(n).problem, gold=None if n == 1 else "1") for n in count())
    chosen, left_out = choose_problems(
        endless, THREE_PROBLEMS.varied(without_gold="skip"), held_out=ProblemSet.of([debate(0).problem])
    )
    assert [problem.id for problem in chosen] == ["2", "3", "4"]
    assert left_out == {"held_out": 1, "no_gold_answer": 1}


def test_an_endless_source_with_no_answers_is_bad_input():
    with pytest.raises(InputError, match="no gold answer"):
        choose_problems(
            repeat(Problem("0", "Why?")), THREE_PROBLEMS.varied(without_gold="skip"), ProblemSet()
        )


def test_every_item_is_seen_before_any_is_repeated():
    order = training_order(5, 12, seed=0)
    assert len(order) == 12
    assert sorted(order[:5]) == sorted(order[5:10]) == list(range(5))
