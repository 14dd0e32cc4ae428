"""Stored debates follow their rows, for a command that does not hold debates itself."""

from moot.cluster import load_recipe, run_recipe
from moot.cluster.pipeline.current_rows import CurrentRows
from moot.cluster.pipeline.splits import DataSplits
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
