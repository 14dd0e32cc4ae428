"""A run of format 1 resumes only if its problems are read as they were. The released version read these."""

import json

import pytest

from moot.agents import Problem, TaskSettings, load_problems
from moot.agents.tasks.summary import describe_problems
from support.debates import ROOT
from support.files import chat, lines

RELEASED = json.loads((ROOT / "tests/stored/format-1-problems.json").read_text())


@pytest.mark.parametrize("case", RELEASED.values(), ids=RELEASED)
def test_a_file_is_read_as_the_released_version_read_it(tmp_path, case):
    for name, content in case["files"].items():
        (file := tmp_path / name).write_text(content)
    task = TaskSettings(source=tmp_path if len(case["files"]) > 1 else file, **case["task"])
    then = [Problem(*fields[:4], tuple(fields[4]), fields[5]) for fields in case["problems"]]
    assert list(load_problems(task.as_of(1))) == then


def test_an_old_run_can_take_up_what_format_1_could_not_read(tmp_path):
    (tmp_path / "chat.jsonl").write_text(lines([{"prompt": chat("Hi", system="Be brief.")}]))
    (tmp_path / "story.csv").write_text("context,question\nAnn has 7.,How many?\n")
    log, story = (TaskSettings(source=tmp_path / name) for name in ("chat.jsonl", "story.csv"))
    assert list(load_problems(log.as_of(1))) == list(load_problems(log))
    assert 'task.reading = "current"' in describe_problems(story.as_of(1), load_problems(story.as_of(1)))
    for change in ({"reading": "current"}, {"system": "Be brief."}):
        [problem] = load_problems(story.varied(**change).as_of(1))
        assert problem.question == "Ann has 7.\n\nHow many?"
