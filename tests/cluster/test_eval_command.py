"""`moot eval` and the paper's recipes on real Ray, with a simulated server for the untrained model."""

import json
import re
from pathlib import Path

import pytest

from moot.agents.config import TaskSettings
from moot.agents.tasks.loading import load_problems
from moot.runtime.store.exports import debates_of
from moot.runtime.store.run import Run
from moot.runtime.store.shards import Shards
from support.commands import moot
from support.debates import write_problems
from support.hub import offline_hub
from support.runs import summary
from support.server import Server, completion, expression_in, prompt_of, solve

pytestmark = pytest.mark.usefixtures("ray_cluster")
SIX = ["single", "vote", "debate", "final_only", "sft", "internalized"]


def swayed(body):
    """The first agent is cut short on odd sums, until it has read its peers."""
    prompt = prompt_of(body)
    if "step by step" in prompt and "Agent 2 wrote" not in prompt and int(expression_in(body)[0]) % 2:
        return completion("First I", "length")
    return solve(body)


def test_methods_are_compared_resumed_and_regraded(tmp_path, capsys):
    problems, out = Path(write_problems(tmp_path / "sums.jsonl", 10)), tmp_path / "run"
    methods = ["single", "vote", "debate", "single_budget", "no_peers"]
    with Server(swayed) as server:

        def evaluate(limit):
            flags = ["--problems", problems, "--limit", limit]
            assert moot("eval", server, out, *flags, eval__methods=methods, eval__samples=2) == 0
            return {method: row for (_, method), row in summary(out).items()}

        rows = evaluate(4)
        assert [rows[method]["accuracy"] for method in methods] == [0.5, 1, 1, 0.5, 1]
        assert [rows[method]["prompt_tokens"] for method in methods] == [10, 30, 45, 10, 45]
        assert (rows["single"]["n"], rows["single"]["truncated"], rows["single"]["unanswered"]) == (
            4,
            0.5,
            0.5,
        )
        assert rows["debate"]["versus"]["single"]["difference"] == 0.5
        assert (rows["debate"]["truncated"], rows["no_peers"]["truncated"]) == pytest.approx((1 / 12, 1 / 6))
        assert len(server.requests) == 80  # `single` and `vote` came from the debates' first rounds.
        assert sum(body["max_tokens"] == 3 * 2 * 512 for body in server.requests) == 8
        assert re.search(r"single +4 +50.0 ± 28.9", capsys.readouterr().out)
        assert "| vote | 4 | 100.0 ± 0.0 | +50.0" in (out / "eval/summary.md").read_text()

        assert evaluate(6)["debate"]["n"] == 6
        assert len(server.requests) == 120

        # A corrected gold answer, and answers that an older grader missed, both cost nothing.
        problems.write_text(problems.read_text().replace('"answer": "1"', '"answer": "99"'))
        shards = Shards(Run(out).stage("eval/sums/vote"))
        records = [
            r | {"answer": None, "turns": [t | {"answer": None} for t in r["turns"]]}
            for r in shards.records()
        ]
        shards.folder.remove()
        shards.add(records)
        assert evaluate(4)["vote"]["accuracy"] == 0.75
        assert len(server.requests) == 120


def test_open_questions_are_judged_and_the_judge_is_not_the_methods_cost(tmp_path):
    (tmp_path / "why.csv").write_text("question,kind\nWhy rain?,open\nWhy snow?,open\n")

    def behave(body):
        if "rubric" not in (prompt := prompt_of(body)):
            return "Clouds cool."
        return '{"reason": "", "score": 80}' if "rain" in prompt else "No idea."

    with Server(behave) as server:
        assert moot("eval", server, tmp_path / "run", "--problems", tmp_path / "why.csv") == 0
    row = summary(tmp_path / "run")["why", "single"]
    assert (row["metric"], row["accuracy"], row["n"], row["unscored"], row["prompt_tokens"]) == (
        "judge",
        0.8,
        1,
        1,
        10,
    )


def test_formulas_are_compared_inside_the_actors(tmp_path):
    (tmp_path / "roots.csv").write_text("question,answer\nRoot of 8?,2\\sqrt{2}\n")
    spellings = iter(["\\sqrt{8}", "2^{3/2}", "3"])
    with Server(lambda _: f"\\boxed{{{next(spellings)}}}") as server:
        flags = ["--problems", tmp_path / "roots.csv", "--rounds", 1]
        assert moot("debate", server, tmp_path / "run", *flags) == 0
    assert [trace.correct for trace in debates_of(tmp_path / "run")] == [True]


def test_problems_with_no_answers_are_refused_before_any_request(tmp_path, capsys):
    (tmp_path / "bare.csv").write_text("question\nWhat is 1+1?\n")
    with Server() as server:
        assert moot("eval", server, tmp_path / "run", "--problems", tmp_path / "bare.csv") == 2
    assert (server.requests, "has no answer for 'What is 1+1?'" in capsys.readouterr().err) == ([], True)


def anything(body):
    return (
        solve(body)
        if "What is" in prompt_of(body)
        else "It rained. The answer is (B)."
        if "(B)" in prompt_of(body)
        else "The answer is 1200."
    )


def shrunk(tiny_model, server, served=()):
    """Settings that fit a recipe to a tiny model. The methods in `served` answer from the server."""
    return {
        "student": tiny_model,
        "task__limit": 8,
        "sft__epochs": 1,
        "sft__batch_size": 8,
        "train__micro_batch_size": 8,
        "grpo__steps": 1,
        "grpo__problems_per_step": 2,
        "grpo__first_limit": 8,
        "grpo__last_limit": 8,
        "eval__limit": 2,
        "eval__trained__max_tokens": 4,
        **{f"eval__models__{method}__url": server.url for method in served},
    }


@pytest.fixture(scope="module")
def paper_run(tiny_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("paper") / "run"
    with pytest.MonkeyPatch.context() as patch, Server(anything) as server:
        offline_hub(patch)
        assert moot("run paper-llama", server, out, **shrunk(tiny_model, server)) == 0
        yield out, server


@pytest.mark.slow
def test_the_papers_table_comes_from_one_command(paper_run):
    out, _ = paper_run
    assert list(summary(out)) == [
        (task, m) for task in ("arithmetic", "gsm8k", "mmlu_pro", "bbh") for m in SIX
    ]
    assert all(row["accuracy"] == (method in SIX[:3]) for (_, method), row in summary(out).items())
    assert all(
        0 < row["completion_tokens"] <= 4 for (_, method), row in summary(out).items() if method in SIX[3:]
    )
    assert [Run(out).finished(stage).result["rungs"] for stage in ("sft", "final_only")] == [
        {"full": 8},
        {"final_only": 8},
    ]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["paper-qwen", "paper-mistral"])
def test_the_other_models_recipes_run(recipe, paper_run, tiny_model, tmp_path):
    """Shrunk, they train exactly as the first does, so they take its training."""
    first, server = paper_run
    assert (
        moot(f"run {recipe}", server, tmp_path, "--from", first, **shrunk(tiny_model, server, SIX[3:])) == 0
    )
    assert list(summary(tmp_path)) == list(summary(first))
    assert all(row["accuracy"] == 1 for row in summary(tmp_path).values())


@pytest.mark.slow
def test_the_mixture_trains_on_its_parts_and_is_evaluated_on_each(paper_run, tiny_model, tmp_path):
    _, server = paper_run
    assert moot("run paper-mixture", server, tmp_path, **shrunk(tiny_model, server, SIX[3:])) == 0
    assert {t.problem.id.partition("/")[0] for t in debates_of(tmp_path)} == {
        "arithmetic",
        "gsm8k",
        "bbh",
        "cnn_dailymail",
    }
    metrics = {task: row["metric"] for (task, _), row in summary(tmp_path).items()}
    assert list(metrics) == ["arithmetic", "gsm8k", "bbh", "cnn_dailymail", "mmlu_pro"]
    assert metrics["cnn_dailymail"] == "rouge"
    assert Run(tmp_path).finished("sft").result["debates"] == 8


@pytest.mark.slow
def test_a_set_added_after_training_leaves_out_what_was_trained_on(paper_run, tmp_path, capsys):
    first, server = paper_run
    rows = [
        {"question": p.question, "answer": p.gold} for p in load_problems(TaskSettings(limit=11), "train")
    ]
    (tmp_path / "late.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ["--from", first, "--problems", tmp_path / "late.jsonl", "--limit", 50]
    assert moot("eval", server, tmp_path / "run", *flags, eval__methods=["single"]) == 0
    [(name, row)] = summary(tmp_path / "run").items()
    assert (name, row["n"], row["trained_on"]) == (("late", "single"), 3, 8)
    assert "left out 8 problems" in capsys.readouterr().err
    stored = Run(tmp_path / "run").read_json("recipe.json")
    assert (stored["task"]["source"], stored["task"]["limit"]) == ("arithmetic", 8)
