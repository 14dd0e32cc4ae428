"""Problems and functions that are given from Python."""

import json
import pickle

import pandas as pd
import pytest

from moot.agents import InputError, Problem, TaskSettings, load_problems
from moot.agents.plugins import load_function
from moot.cluster.recipe.loading import load_recipe
from support.files import chat, load

# These columns have the names of recipe keys, which the recipe's loader must not take them for.
ROWS = [
    {"question": "Secret 2+2?", "answer": 4, "model": "m", "source": "os:getcwd", "tests": ["a"]},
    {"question": "Secret 3+3?", "answer": None, "model": None, "source": ".", "tests": []},
]


def test_rows_a_frame_a_dataset_and_a_function_read_as_a_file_does(read, tmp_path):
    from datasets import Dataset, DatasetDict

    expected = read("a.jsonl", ROWS)
    pd.DataFrame(ROWS).to_parquet(tmp_path / "a.parquet")
    frames = [
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).convert_dtypes(),
        pd.read_parquet(tmp_path / "a.parquet"),
    ]
    dataset = Dataset.from_list(ROWS)
    for source in (ROWS, tuple(ROWS), *frames, dataset, dataset.with_format("numpy"), lambda: iter(ROWS)):
        assert list(load_problems(source)) == expected
        for recipe in ({"task": source}, {"task": {"source": source}}):
            assert list(load_problems(load_recipe(recipe).task)) == expected
        recipe = load_recipe(None, {"task.source": source, "eval.tasks": [source]})
        assert list(load_problems(recipe.task)) == list(load_problems(recipe.eval.tasks[0])) == expected
    with pytest.raises(InputError, match="Give one split"):
        load(DatasetDict(train=dataset))


def test_a_users_own_problems_are_kept_whole():
    problem = Problem("a", "And?", "x", history=tuple(chat("Hi", "Hello")), labels=("x", "y"), extra={"n": 1})
    assert load([problem]) == [problem]
    with pytest.raises(InputError, match="item 2: the id 'a' was used"):
        load([problem, problem])


def test_a_frames_named_index_is_a_column_and_an_object_is_named_by_its_type():
    frame = pd.DataFrame({"id": ["q"], "question": ["Why?"], "at": [pd.NaT], "it": [object()]})
    [problem] = load(frame.set_index("id"))
    assert (problem.id, problem.extra) == ("q", {"at": None, "it": "<object>"})


def test_rows_are_neither_stored_nor_sent_and_a_later_command_says_so():
    recipe = load_recipe({"task": {"source": ROWS}})
    stored = json.dumps(recipe.as_of(1).stored())
    assert "Secret" not in stored
    assert b"Secret" not in pickle.dumps((recipe.task, recipe.task.section(), recipe.team()))
    with pytest.raises(InputError, match="given from Python, and a run does not keep them"):
        list(load_problems(load_recipe(json.loads(stored)).task))


@pytest.mark.parametrize(
    ("source", "fault"), [(iter(ROWS), "an iterator runs out"), ([], "no problems"), ([3], "not 3")]
)
def test_what_is_not_rows_is_refused(source, fault):
    with pytest.raises(InputError, match=fault):
        load(source)


def test_a_function_is_read_no_further_than_its_limit_needs_it_to_work():
    def rows():
        yield from ROWS
        raise RuntimeError("The third row is broken.")

    assert len(load(rows, limit=2)) == 2
    with pytest.raises(RuntimeError):
        load(rows)


def test_every_function_of_a_recipe_may_be_a_callable():
    def mine(*arguments):
        return 1

    recipe = load_recipe(
        {
            "task": {"checker": mine},
            "debate": {"protocol": mine, "verdict": mine},
            "judges": {"mine": {"function": mine}},
            "grpo": {"reward": mine, "extra_rewards": {mine: 0.5}},
        }
    )
    named = [recipe.task.checker, recipe.debate.protocol, recipe.debate.verdict, recipe.grpo.reward]
    named += [recipe.judges["mine"].function, *recipe.grpo.extra_rewards]
    assert [load_function(name) for name in named] == [mine] * 6
    assert TaskSettings(source=mine).is_function


def test_a_column_of_questions_or_a_list_of_conversations():
    questions = ["Why is it late?", "Where is it?"]
    conversations = [[{"role": "user", "content": question}] for question in questions]
    for rows in (pd.Series(questions), pd.Series(questions).to_numpy(), conversations):
        assert [problem.question for problem in load_problems(rows)] == questions
