"""`moot compare`, and the cascade as a method of evaluation."""

import json
import shutil
import tarfile

import pytest

from moot.agents.errors import InputError
from moot.cluster.cli.app import main
from moot.runtime.store.exports import export_debates
from moot.studies import compare_runs
from support.billing import JUDGEMENT, is_judging
from support.commands import moot, without_ray_or_torch
from support.debates import ROOT
from support.in_process import without_ray
from support.runs import summary, sums, write_rows
from support.server import Server, completion, error, expression_in, solve


def below(limit, otherwise=lambda: "The answer is 0."):
    return lambda body: solve(body) if int(expression_in(body)[:-2]) < limit else otherwise()


@pytest.fixture
def run(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def made(name, rows, behave=solve, command="debate", **settings):
        problems = write_rows(tmp_path / f"{name.replace('/', '-')}.jsonl", rows)
        with Server(behave) as server:
            moot(command, server, name, "--problems", problems, **{"debate__agents": 1} | settings)
        return name

    return made


def rows_of(found, task=0):
    return {row["method"]: row for row in found["tasks"][task]["rows"]}


def test_problems_are_paired_by_content_whatever_their_ids_order_or_system_prompt(run, tmp_path):
    others = [
        row | {"id": f"p{n}", "question": f" {row['question']}"}
        for n, row in enumerate(sums(range(39, 9, -1)))
    ]
    a = run("a/run", sums(range(30)), below(20), model__prompt_price=100)
    b = run("b/run", others, task__system="Be brief.", debate__agents=2, model__prompt_price=300)
    rows = rows_of(compare_runs(a, b))
    assert [(row["n"], row["accuracy"], row["cost"]) for row in rows.values()] == [
        (20, 0.5, pytest.approx(0.001)),
        (20, 1, pytest.approx(0.006)),
    ]
    assert rows["b/run"]["versus"]["a/run"]["difference"] == 0.5
    shown = " ".join(without_ray_or_torch("compare", a, b).split())
    assert "b/run beats a/run (+50.0 points" in shown and "on the 20 of 40 problems" in shown
    assert "6.0 times the cost" in shown
    assert "cost of 1,000 problems" in (tmp_path / "compare.html").read_text()


def test_runs_that_share_nothing_and_other_bad_input_are_said_plainly(run, tmp_path, capsys):
    a, b, c = run("a", sums(range(3))), run("<b>$_{$", sums(range(3))), run("c", sums(range(5, 8)))
    for folders, message in [
        ((a, c), "a and c share no problems"),
        ((a, "./a"), "two or more"),
        ((a, "."), "not a Moot run"),
    ]:
        with pytest.raises(InputError, match=message):
            compare_runs(*folders)
    assert main(["compare", c, a, b]) == 0
    assert "c is left out" in capsys.readouterr().out
    assert "<b>$" not in (tmp_path / "compare.html").read_text()
    assert main(["compare", a, b, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == compare_runs(a, b)
    (tmp_path / "mine.html").write_text("Mine")
    assert main(["compare", a, b, "--report", "mine.html"]) == 2
    assert (tmp_path / "mine.html").read_text() == "Mine"


def test_failures_and_doubtful_golds_flatter_nobody(run):
    a = run("a", sums(range(10)))
    b = run("b", sums(range(10)), below(6, lambda: error(400, "The maximum context length is 10 tokens.")))
    found = compare_runs(a, b)
    assert [(row["n"], row["accuracy"]) for row in rows_of(found).values()] == [(10, 1), (10, 0.6)]
    assert found["tasks"][0]["warnings"] == ["Debates that failed for good count as wrong: 4 for b."]

    cut = run("cut", sums(range(10)), below(5, lambda: completion("The answer", "length")), debate__rounds=1)
    assert "cut many replies short" in compare_runs(a, cut)["tasks"][0]["warnings"][0]

    edited = sums(range(10))
    edited[0]["answer"], edited[1]["answer"] = "7", None
    (task,) = compare_runs(a, run("edited", edited, task__kind="number"))["tasks"]
    assert [(row["n"], row["accuracy"]) for row in task["rows"]] == [(8, 1), (8, 1)]
    assert len(task["warnings"]) == 2

    unmarked = run("unmarked", [{"question": row["question"]} for row in edited], task__kind="number")
    (task,) = compare_runs(a, unmarked)["tasks"]
    assert [row["accuracy"] for row in task["rows"]] == [None, None]
    assert main(["compare", a, unmarked]) == 0


def test_evaluations_are_compared_method_by_method_and_the_cascade_is_one(run):
    settings = {"command": "eval", "debate__agents": 5, "eval__methods": "['single', 'debate', 'cascade']"}
    a, b = run("a", sums(range(6)), below(3), **settings), run("b", sums(range(6)), **settings)
    own = summary(a)
    assert (own["a", "cascade"]["completion_tokens"], own["a", "debate"]["completion_tokens"]) == (10, 25)
    found = compare_runs(a, b)
    assert found["tasks"][0]["baseline"] == "a: debate"
    for (_, method), row in own.items():
        ours = rows_of(found)[f"a: {method}"]
        assert [ours[key] for key in ("accuracy", "interval", "prompt_tokens")] == [
            row[key] for key in ("accuracy", "interval", "prompt_tokens")
        ]


def test_runs_of_format_1_are_compared_and_left_as_they_are(tmp_path):
    with tarfile.open(ROOT / "tests/stored/format-1-training.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    old, copy = tmp_path / "every-stage", shutil.copytree(tmp_path / "every-stage", tmp_path / "copy")
    before = sorted(old.rglob("*"))
    found = compare_runs(old, copy, tmp_path / "stopped-in-sft")
    rows = {(row["task"], row["method"]): row for task in found["tasks"] for row in task["rows"]}
    assert ("debates", "stopped-in-sft") in rows
    for (task, method), row in summary(old).items():
        ours = rows[task, f"copy: {method}"]
        assert (ours["accuracy"], ours["completion_tokens"]) == (row["accuracy"], row["completion_tokens"])
    assert sorted(old.rglob("*")) == before


def test_imported_debates_and_judged_answers_are_compared(run, tmp_path):
    def judged(score):
        return lambda body: JUDGEMENT.replace("80", score) if is_judging(body) else "A poem."

    poems = [{"question": f"Write poem {n}."} for n in range(4)]
    a, b = (run(score, poems, judged(score), debate__score="true") for score in ("20", "70"))
    assert [(row["metric"], row["accuracy"]) for row in rows_of(compare_runs(a, b)).values()] == [
        ("judge", 0.2),
        ("judge", 0.7),
    ]
    assert rows_of(compare_runs(a, b))["20"]["prompt_tokens"] == 10, (
        "The judge's turn is no part of the cost."
    )

    held = run("held", sums(range(4)), below(3))
    with (tmp_path / "exported.jsonl").open("wb") as sink:
        export_debates(held, sink)
    assert main(["import", "exported.jsonl", "--out", "imported"]) == 0
    (task,) = compare_runs(held, "imported")["tasks"]
    assert ([row["accuracy"] for row in task["rows"]], task["warnings"]) == ([0.75, 0.75], [])
