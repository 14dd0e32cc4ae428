"""A test file beside the file that a run was trained on."""

import pytest

from moot.agents import TaskSettings, load_problems
from moot.agents.tasks.siblings import posed_like


@pytest.fixture
def task(tmp_path):
    def task(name, text, **settings):
        (tmp_path / name).write_text(text)
        return TaskSettings(source=str(tmp_path / name), **settings)

    return task


def test_a_file_with_the_same_columns_takes_the_prompts_and_the_checker(task):
    settings = {"system": "Be exact.", "template": "Write {goal}.", "checker": lambda problem, reply: True}
    own = task("train.csv", "goal,tests\nf,x\n", **settings)
    [problem] = load_problems(posed_like(task("test.jsonl", '{"Tests": "y", "goal": "g"}'), own))
    assert [each["content"] for each in problem.messages] == ["Be exact.", "Write g."] and problem.checker
    [problem] = load_problems(posed_like(task("test.csv", "goal,tests\ng,y\n", system="", checker=""), own))
    assert not (problem.history or problem.checker)


def test_another_task_takes_nothing_and_nor_does_any_once_the_runs_file_is_gone(task, tmp_path):
    own, test = (
        task("train.csv", "question,tests\nf,x\n", system="Hi."),
        task("test.csv", "question,tests\ng,y\n"),
    )
    for other in (task("sums.csv", "question,answer\n1+1?,2\n"), TaskSettings(source="gsm8k")):
        assert posed_like(other, own) == other
    (tmp_path / "train.csv").unlink()
    assert posed_like(test, own) == test


@pytest.mark.parametrize(
    ("second", "labels"), [("bug", ("billing", "bug", "rare")), ("new", ("billing", "new"))]
)
def test_a_class_that_the_test_file_lacks_is_still_offered(task, second, labels):
    own = task("train.csv", "text,label\na,billing\nb,bug\nc,rare\n")
    test = posed_like(task("test.csv", f"text,label\nd,billing\ne,{second}\n"), own)
    assert next(load_problems(test)).labels == labels
