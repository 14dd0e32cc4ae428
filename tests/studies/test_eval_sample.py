"""Which problems an evaluation takes."""

from collections import Counter

import pytest

from moot.agents.errors import InputError
from moot.cluster.config import Recipe
from moot.cluster.pipeline.splits import DataSplits
from moot.runtime.store.run import Run
from support.runs import sums, write_rows


def chosen(source, limit=20, format=2, seed=0, **task):
    settings = {"task": {"source": str(source), **task}, "eval": {"limit": limit}, "seed": seed}
    recipe = Recipe.model_validate(settings).as_of(format)
    [found] = DataSplits(recipe, Run("memory://none"), trains=False).eval_tasks([])
    return found


def ids(task):
    return [problem.id for problem in task.problems]


def test_the_limit_takes_a_seeded_sample_that_a_higher_one_adds_to(tmp_path):
    file = write_rows(tmp_path / "sorted.jsonl", sums(range(500)))
    task = chosen(file, 200)
    assert (len(task.problems), task.available) == (200, 500)
    assert sum(int(id[1:]) < 250 for id in ids(task)) == pytest.approx(100, abs=15)
    assert ids(chosen(file)) == ids(task)[:20] != ids(chosen(file, seed=1))
    assert ids(chosen(file, format=1)) == [f"p{n}" for n in range(20)]


def test_subsets_stay_even_but_a_slash_in_an_id_makes_no_subset(tmp_path):
    write_rows(tmp_path / "parts/few.jsonl", sums(range(15)))
    write_rows(tmp_path / "parts/many.jsonl", sums(range(100, 400)))
    assert Counter(id.partition("/")[0] for id in ids(chosen(tmp_path / "parts"))) == {"few": 10, "many": 10}
    rows = [row | {"id": f"{'ab'[n > 9]}/{n}"} for n, row in enumerate(sums(range(300)))]
    assert sum(id.startswith("a/") for id in ids(chosen(write_rows(tmp_path / "one.jsonl", rows)))) < 4


def test_rows_with_no_gold_are_left_out_and_counted(tmp_path):
    rows = [row if n % 10 == 0 else row | {"answer": None} for n, row in enumerate(sums(range(100)))]
    task = chosen(write_rows(tmp_path / "some.jsonl", rows))
    assert (task.metric, len(task.problems), task.available, task.no_gold) == ("accuracy", 10, 10, 90)


def test_what_marks_a_task_with_no_gold(tmp_path):
    file = write_rows(tmp_path / "none.jsonl", [row | {"answer": None} for row in sums(range(5))])
    assert chosen(file).metric == "agreement"
    assert chosen(file, kind="open").metric == "judge"
    assert chosen(file, kind="open", checker="operator:eq").metric == "accuracy"
    with pytest.raises(InputError, match="no gold answers for ROUGE"):
        chosen(file, kind="open", metric="rouge")
