"""A test file beside the file that a run was trained on."""

from pathlib import Path

import pytest

from moot.agents import TaskSettings, load_problems
from moot.agents.tasks.siblings import posed_like
from support.commands import moot
from support.in_process import without_ray
from support.runs import summary
from support.server import Server, prompt_of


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


def test_a_run_is_evaluated_on_a_test_file_as_it_was_trained(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    monkeypatch.chdir(tmp_path)
    Path("words.py").write_text("def check(problem, reply):\n    return problem.extra['word'] in reply\n")
    Path("train.csv").write_text("question,word\nAsk for tea.,please\n")
    Path("test.csv").write_text("question,word\nAsk for jam.,please\nAsk for milk.,kindly\n")
    with Server(lambda body: "Some, please.") as server:
        own = {"task__checker": "words:check", "task__system": "Be polite."}
        assert moot("debate", server, "run", "--problems", "train.csv", **own) == 0
        assert moot("eval", server, "run", "--problems", "test.csv") == 0
    assert all("Be polite." in prompt_of(body) for body in server.requests)
    assert [(row["metric"], row["accuracy"]) for row in summary(tmp_path / "run").values()] == [
        ("accuracy", 0.5)
    ] * 2
