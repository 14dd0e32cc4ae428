import io
import json
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

from moot.agents.debate.chat import assistant, system, user
from moot.agents.problem import Problem
from moot.cluster import load_recipe, run_recipe
from moot.runtime import debates_of, export_debates, import_debates
from support.debates import SUM, play
from support.in_process import without_ray
from support.panels import save_run
from support.server import Server, prompt_of

HISTORY = (system("Be kind."), user("Hi."), assistant("Hello."))
CHAT = Problem("chat", "And my bill?", kind="open", history=HISTORY, extra={"plan": "team", "seats": 3})
REPLY = "It rises.\n```\n3 * $5\n```"


@pytest.fixture
async def run(tmp_path):
    debates = [
        play(lambda name, *_: "It falls." if name == "agent_1" else REPLY, CHAT),
        play([[4, 5], [5, 5], [None, 5]], SUM),
        play([[5], [5], [5]], replace(SUM, id="agreed")),
        play([[5, 4], [4, 4], [4, 4]], replace(SUM, id="wrong")),
        play([[1, 1], [2, 2], [3, 3]], replace(SUM, id="split", gold=None)),
    ]
    return save_run(tmp_path / "run", [(await debate)[0] for debate in debates])


def exported(run, format):
    export_debates(run, sink := io.BytesIO(), format)
    return {row["id"]: row for row in map(json.loads, sink.getvalue().splitlines())}


def test_chat_ends_in_the_winning_reply_as_written(run):
    rows = exported(run, "chat")
    assert list(rows) == ["chat", "sum", "agreed"]
    assert rows["chat"]["messages"] == [*HISTORY, user("And my bill?"), assistant(REPLY)]
    assert rows["sum"]["messages"][-1] == assistant("Said by agent_2 in 1. The answer is 5.")


def test_preferences_pair_a_winner_with_a_loser_from_any_round(run):
    rows = exported(run, "preferences")
    assert list(rows) == ["chat", "sum"] and rows["chat"]["prompt"] == CHAT.messages
    assert (rows["chat"]["chosen"], rows["chat"]["rejected"]) == (
        [assistant(REPLY)],
        [assistant("It falls.")],
    )
    assert rows["sum"]["rejected"] == [assistant("Said by agent_1 in 1. The answer is 4.")]


def test_each_verdict_has_its_agreement(run):
    rows = exported(run, "jsonl")
    found = {id: (round(row["first_agreement"] * 3), round(row["agreement"] * 3)) for id, row in rows.items()}
    assert found == {"chat": (2, 2), "sum": (1, 3), "agreed": (3, 3), "wrong": (2, 3), "split": (0, 0)}
    assert rows["chat"]["extra"] == CHAT.extra
    export_debates(run, sink := io.BytesIO(), "parquet")
    assert pq.read_table(sink)["agreement"].to_pylist() == [row["agreement"] for row in rows.values()]


@pytest.mark.parametrize(
    ("format", "name"), [("jsonl", "a.jsonl"), ("parquet", "a.parquet"), ("messages", "a.jsonl")]
)
def test_a_conversation_comes_back_from_its_export(run, tmp_path, format, name):
    with (tmp_path / name).open("wb") as sink:
        export_debates(run, sink, format)
    import_debates(tmp_path / name, tmp_path / "again")
    before, after = (next(iter(debates_of(each))) for each in (run, tmp_path / "again"))
    assert (after.problem.messages, after.answer) == (CHAT.messages, REPLY)
    assert [turn.text for turn in after.turns] == [turn.text for turn in before.turns]
    assert format == "messages" or after == before


@pytest.mark.parametrize(
    "row", [{"task": "cnn_dailymail", "answer": "Rain fell."}, {"gold_answer": "Rain fell all day."}]
)
def test_the_winning_summary_of_an_imported_debate_is_not_its_gold(tmp_path, row):
    text = "<|Agent 1 Solution|>: Rain fell all day.\n\n"
    text += "<|Consensus|>: Agent 1 had the highest score<|endofdebate|>"
    (tmp_path / "a.json").write_text(
        json.dumps([{"question": "Sum up.", "trace": text, "kind": "open", **row}])
    )
    import_debates(tmp_path / "a.json", tmp_path / "run")
    assert [(t.problem.gold, t.answer) for t in debates_of(tmp_path / "run")] == [
        (None, "Rain fell all day.")
    ]


@pytest.mark.parametrize("format", ["chat", "preferences"])
def test_trl_trains_on_an_export_unchanged(run, tmp_path, tiny_model, format):
    import trl

    with (tmp_path / "data.jsonl").open("wb") as sink:
        export_debates(run, sink, format)
    data = load_dataset(
        "json", data_files=str(tmp_path / "data.jsonl"), cache_dir=str(tmp_path), split="train"
    )
    trainer, config = (trl.SFTTrainer, trl.SFTConfig) if format == "chat" else (trl.DPOTrainer, trl.DPOConfig)
    options = {
        "use_cpu": True,
        "bf16": False,
        "save_strategy": "no",
        "logging_steps": 1,
        "learning_rate": 1e-2,
    }
    trained = trainer(str(tiny_model), args=config(str(tmp_path), max_steps=4, **options), train_dataset=data)
    trained.train()
    losses = [row["loss"] for row in trained.state.log_history if "loss" in row]
    assert losses[-1] < losses[0]


def test_a_reply_that_rests_on_a_document_is_exported_with_it(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    with Server(lambda body: "Bob." if "Bob left." in prompt_of(body) else "Nobody knows.") as server:
        recipe = {
            "model": {"name": "m", "url": server.url},
            "task": [{"question": "Who left, and why?", "memo": "Bob left."}],
            "agents": {"agent_1": {"document": "memo"}, "agent_2": {"document": "memo"}},
        }
        run_recipe(load_recipe(recipe), tmp_path, ["debate"])
    for format, column in [("chat", "messages"), ("preferences", "prompt"), ("messages", "messages")]:
        [row] = exported(tmp_path, format).values()
        assert row[column][0] == user("Document:\nBob left.\n\nWho left, and why?")
    assert [row["question"] for row in exported(tmp_path, "jsonl").values()] == ["Who left, and why?"]
