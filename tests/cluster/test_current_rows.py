"""Stored debates follow their rows, for a command that does not hold debates itself."""

import pytest

from moot.cluster import load_recipe, run_recipe
from moot.cluster.pipeline.current_rows import CurrentRows
from moot.cluster.pipeline.splits import DataSplits
from moot.runtime.store.exports import export_debates
from moot.runtime.store.imports import import_debates
from moot.runtime.store.run import Run
from support.in_process import without_ray
from support.server import Server


def test_debates_on_given_rows_are_checked_again_by_todays_rows_and_checker(tmp_path, monkeypatch):
    def has_word(problem, reply):
        return problem.extra["word"] in reply

    def recipe(words, checker=has_word):
        rows = [{"question": f"Greet {n}.", "word": word} for n, word in enumerate(words)]
        task = {"source": rows, "checker": checker}
        return load_recipe({"task": task, "model": {"name": "m", "url": server.url}})

    def marks(recipe):
        run = Run(tmp_path)
        rows = CurrentRows(run.stage("debate"), DataSplits(recipe, run, trains=False), recipe.team())
        return [trace.correct for trace in sorted(rows.traces(), key=lambda trace: trace.problem.question)]

    without_ray(monkeypatch)
    with Server(lambda body: "Hello there.") as server:
        run_recipe(recipe(["Hello", "Bye"]), tmp_path, ["debate"])
        assert "Greet" not in (tmp_path / "recipe.json").read_text()
        assert marks(recipe(["Hello", "Bye"])) == [True, False]
        assert marks(recipe(["Bye", "there"])) == [False, True]
        assert marks(recipe(["Hello"], lambda problem, reply: False)) == [False]


def current(run, recipe):
    return CurrentRows(Run(run).stage("debate"), DataSplits(recipe, Run(run), trains=False), recipe.team())


@pytest.mark.parametrize("origin", ["rows", "generated", "mixture", "imported"])
def test_a_new_checker_marks_each_debate_once_wherever_it_came_from(tmp_path, monkeypatch, origin):
    rows, calls, run = (
        [{"question": f"What is {n}+1?", "answer": n + 1} for n in range(4)],
        [],
        tmp_path / "run",
    )
    task = {"source": rows} if origin == "rows" else {"source": "arithmetic", "limit": 4}
    task = {"source": "mixture", "tasks": [task]} if origin == "mixture" else task

    def rejects(problem, reply):
        calls.append(reply)
        return False

    without_ray(monkeypatch)
    with Server() as server:
        run_recipe(load_recipe({"task": task, "model": {"name": "m", "url": server.url}}), run, ["debate"])
    if origin == "imported":
        with (tmp_path / "out.jsonl").open("wb") as sink:
            export_debates(run, sink)
        import_debates(tmp_path / "out.jsonl", run := tmp_path / "imported")
    assert [trace.correct for trace in current(run, load_recipe({"task": task})).traces()] == [True] * 4
    checked = current(run, load_recipe({"task": task | {"checker": rejects}}))
    assert [trace.correct for _ in range(3) for trace in checked.traces()] == [False] * 12
    assert len(calls) == 4
