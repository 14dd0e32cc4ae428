from dataclasses import replace

import pytest
from scipy import stats

from moot.agents.debate.trace import Trace, Turn
from moot.agents.problem import Problem
from moot.studies.evaluation.summary import summarise
from moot.studies.evaluation.tables import summary_markdown


def traces(outcomes, samples=1):
    turns = (
        Turn(1, "a", "m", "", None, "length", 10, 3, "p"),
        Turn(2, "a", "m", "", None, "stop", 20, 4, "p"),
    )
    return [
        Trace(Problem(str(n), "?"), turns, "1" if right else None, bool(right), sample)
        for n, right in enumerate(outcomes)
        for sample in range(samples)
    ]


@pytest.mark.parametrize("samples", [1, 5])
def test_repeating_the_same_outcomes_does_not_shrink_the_error(samples):
    [row] = summarise("t", {"debate": traces([1, 1, 1, 0], samples)})
    assert (row["n"], row["accuracy"], row["stderr"], row["unanswered"]) == (4, 0.75, 0.25, 0.25)
    assert (row["prompt_tokens"], row["completion_tokens"], row["truncated"]) == (30, 7, 0.5)


def test_gains_are_paired_on_shared_problems_and_agree_with_scipy():
    single, debate = [1, 0, 0, 1, 0, 1, 0, 0, 1, 1], [1, 1, 0, 1, 1, 0, 1, 0]
    rows = summarise("t", {"single": traces(single), "debate": traces(debate), "sft": []})
    gain = rows[1]["versus"]["single"]
    assert (len(rows), gain["n"], gain["difference"]) == (2, 8, 0.25)
    assert gain["interval"] == pytest.approx(stats.ttest_rel(debate, single[:8]).confidence_interval())
    assert rows[0]["interval"] == pytest.approx(stats.binomtest(5, 10).proportion_ci(method="wilson"))
    assert "| debate | 8 | 62.5 ± 18.3 | +25.0 (-34.1, +84.1) |" in summary_markdown(rows)


def test_no_spread_is_not_certainty():
    _, row = summarise("t", {"single": traces([0] * 10), "debate": traces([0] * 10)})
    assert row["versus"]["single"]["interval"] == [-0.3, 0.3]
    assert row["interval"] == pytest.approx([0, 0.2775], abs=1e-4)


def test_a_failed_judgement_is_missing_and_no_answer_is_zero():
    judged = [
        replace(trace, problem=replace(trace.problem, kind="open"), score=score)
        for trace, score in zip(traces([1, 1, 0]), [0.8, None, 0.9], strict=True)
    ]
    [row] = summarise("t", {"single": judged}, "judge")
    assert (row["n"], row["accuracy"], row["unscored"]) == (2, 0.4, 1)


def test_summaries_are_scored_by_rouge():
    summary = Problem("0", "?", "the cats sat down", "open")
    [row] = summarise(
        "t", {"single": [replace(traces([1])[0], problem=summary, answer="The cat ran off.")]}, "rouge"
    )
    assert (row["accuracy"], row["rouge1"], row["rouge2"]) == pytest.approx((1 / 2, 1 / 2, 1 / 3))
