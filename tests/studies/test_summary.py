from dataclasses import replace
from random import Random

import pytest
from rich.console import Console
from scipy import stats

from moot.agents.config import TaskSettings
from moot.agents.debate.trace import Trace, Turn
from moot.agents.grading import is_correct, read_answer
from moot.agents.problem import Checker, Problem
from moot.studies.evaluation.marks import Attempt
from moot.studies.evaluation.results import task_rows
from moot.studies.evaluation.summary import summarise
from moot.studies.evaluation.tables import summary_markdown, summary_table
from moot.studies.evaluation.tasks import EvalTask
from moot.studies.report.answer import meaning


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
    assert rows[0]["interval"] == pytest.approx(stats.binomtest(3, 8).proportion_ci(method="wilson"))
    assert "| debate | 8 | 62.5 ± 18.3 | +25.0 (-34.1, +84.1) |" in summary_markdown(rows)


def test_no_spread_is_not_certainty():
    _, row = summarise("t", {"single": traces([0] * 10), "debate": traces([0] * 10)})
    assert row["versus"]["single"]["interval"] == [-0.3, 0.3]
    assert row["interval"] == pytest.approx([0, 0.2775], abs=1e-4)


def judged(scores):
    return [
        replace(trace, problem=replace(trace.problem, kind="open"), score=score)
        for trace, score in zip(traces([1] * len(scores)), scores, strict=True)
    ]


def test_a_judges_outage_on_the_bad_answers_flatters_nobody():
    single, debate = summarise("t", {"single": judged([1, None] * 20), "debate": judged([1] * 40)}, "judge")
    assert (single["n"], single["accuracy"], single["unscored"]) == (40, 0.5, 20)
    assert single["interval"][1] == pytest.approx(1)
    gain = debate["versus"]["single"]
    assert (gain["difference"], gain["interval"][0] < 0, gain["interval"][1] > 0.5) == (0, True, True)
    assert "Missing scores count as 0" in summary_markdown([single, debate])
    assert summarise("t", {"single": judged([None])}, "judge")[0]["accuracy"] is None


@pytest.mark.parametrize("seed", range(10))
def test_losing_judgements_never_raises_a_score_or_the_low_end_of_a_gain(seed):
    random = Random(seed)
    whole = {method: [random.random() for _ in range(30)] for method in ("single", "debate")}
    holed = {method: [s if random.random() < 0.7 else None for s in each] for method, each in whole.items()}
    truth, shown = (
        summarise("t", {m: judged(s) for m, s in each.items()}, "judge") for each in (whole, holed)
    )
    assert all(row["accuracy"] <= true["accuracy"] for row, true in zip(shown, truth, strict=True))
    (low, high), gain = shown[1]["versus"]["single"]["interval"], truth[1]["versus"]["single"]
    assert low <= gain["interval"][0] <= gain["difference"] <= high


def test_a_checkers_mark_stands_for_an_open_answer():
    problem = Problem("0", "?", kind="open", checker=Checker("mine"))
    [row] = summarise("t", {"single": [replace(traces([1])[0], problem=problem)]}, "judge")
    assert (row["accuracy"], row["unscored"]) == (1, 0)


def rows_of(attempts, problems, metric="accuracy", available=0, no_gold=0):
    return task_rows(EvalTask("t", TaskSettings(), problems, metric, available, 0, no_gold), attempts, {})


def test_a_lasting_failure_is_wrong_and_an_unfinished_problem_is_left_out_for_all():
    single = [Attempt.of(trace, "accuracy") for trace in traces([1, 0] * 5)]
    debate = [each if each.mark else Attempt.failed(each.problem, 0, "accuracy") for each in single[:8]]
    rows = rows_of({"single": single, "debate": debate}, [a.problem for a in single], available=25, no_gold=1)
    assert [(row["n"], row["accuracy"], row["prompt_tokens"]) for row in rows] == [(8, 0.5, 30)] * 2
    assert meaning(rows).endswith("counting 4 failures as wrong.")
    for said in (
        "finished 2 problems",
        "wrong: 4 for debate",
        "10 of 25",
        "1 problem with no gold",
        "token limit",
    ):
        assert said in summary_markdown(rows)


def answered(problem, answer):
    answer = answer and read_answer(f"The answer is {answer}.", problem)
    turn = Turn(1, "a", "m", "…", answer, persona="p")
    return Attempt.of(Trace(problem, (turn,), answer, is_correct(answer, problem)), "accuracy")


def test_with_no_gold_methods_are_held_to_the_debates_verdict_and_have_no_accuracy():
    problems = [Problem(str(n), "?", kind="number") for n in range(5)]
    said = {"single": "12999", "debate": ["1", "2", "3", "4", None], "sft": ["1", "2.0", "3", None, "5"]}
    rows = rows_of(
        {m: list(map(answered, problems, each)) for m, each in said.items()}, problems, "agreement"
    )
    assert [(row["n"], row["accuracy"], row.get("agreement")) for row in rows] == [
        (4, None, 0.5),
        (4, None, None),
        (4, None, 0.75),
    ]
    assert "50.0% for one agent, 75.0% for the SFT model" in meaning(rows)
    assert "1 problem on which the debate reached no verdict" in summary_markdown(rows)


@pytest.mark.parametrize("count", [2, 5, 30])
def test_macro_f1_and_the_confusion_table_follow_their_definitions(count):
    random, labels = Random(count), tuple(f"Topic {n}" for n in range(count))
    gold = random.choices(labels, k=60)
    said = [each if random.random() < 0.5 else random.choice([*labels, None]) for each in gold]
    problems = [Problem(str(n), "?", each, labels=labels) for n, each in enumerate(gold)]
    [row] = rows_of({"single": list(map(answered, problems, said))}, problems)
    met, pairs = row["confusion"]["labels"], list(zip(gold, said, strict=True))
    assert set(met) == {*gold, *said} - {None}
    assert row["confusion"]["counts"] == [[pairs.count((g, a)) for a in (*met, None)] for g in met]

    def f1(label):
        hits = pairs.count((label, label))
        return hits and stats.hmean([hits / said.count(label), hits / gold.count(label)])

    assert row["macro_f1"] == pytest.approx(sum(map(f1, met)) / len(met))
    assert ("| no answer |\n| --- | --: | --: |" if count < 9 else "commonest mistakes") in summary_markdown(
        [row]
    )


def test_labels_stay_text():
    labels = ("a|b", "[red]<img>\x1b[2J")
    problems = [Problem(each, "?", each, labels=labels) for each in labels]
    rows = rows_of({"single": [answered(problem, None) for problem in problems]}, problems)
    with (console := Console(width=80)).capture() as shown:
        console.print(summary_table(rows))
    assert "[red]<img>\\u001b[2J" in shown.get()
    assert "| a\\|b | 0 | 0 | 1 |" in summary_markdown(rows)
    assert "<img>" not in summary_markdown(rows)


def test_summaries_are_scored_by_rouge():
    summary = Problem("0", "?", "the cats sat down", "open")
    [row] = summarise(
        "t", {"single": [replace(traces([1])[0], problem=summary, answer="The cat ran off.")]}, "rouge"
    )
    assert (row["accuracy"], row["rouge1"], row["rouge2"]) == pytest.approx((1 / 2, 1 / 2, 1 / 3))
