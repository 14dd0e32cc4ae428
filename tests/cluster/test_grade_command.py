import json

import pytest

from moot.agents.errors import InputError
from moot.cluster.cli.app import main
from moot.studies.replies import load_replies
from support.commands import without_ray_or_torch
from support.server import Server

TABLE = (
    "Id;Model;Gold;Reply;Finish reason;Note\n"
    "q;m;7;The answer is 7.;stop;007\nq;m;7;So far 7;length;\nq;n;7;;stop;\nr;m;;Paris;;\n"
)


def test_a_table_comes_back_graded_without_ray_or_torch(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    rows = list(map(json.loads, without_ray_or_torch("grade", tmp_path / "t.csv").splitlines()))
    assert [(row["answer"], row["correct"]) for row in rows] == [
        ("7", True),
        (None, False),
        (None, False),
        ("paris", None),
    ]
    assert rows[0]["Note"] == "007"


def test_replies_count_their_samples_and_name_what_is_missing(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    assert [(r.problem.id, r.model, r.sample) for r in load_replies(tmp_path / "t.csv")] == [
        ("q", "m", 0),
        ("q", "m", 1),
        ("q", "n", 0),
        ("r", "m", 0),
    ]
    (tmp_path / "t.csv").write_text(TABLE.replace("Model", "Maker"))
    with pytest.raises(InputError, match="line 2: there is no 'model' column"):
        list(load_replies(tmp_path / "t.csv"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"gold": "1"}, "no 'reply' column"),
        ({"kind": "number", "gold": "many", "reply": "1"}, "'many' is not a number"),
    ],
)
def test_a_bad_row_is_bad_input(tmp_path, capsys, row, message):
    (tmp_path / "t.jsonl").write_text(json.dumps(row))
    assert main(["grade", str(tmp_path / "t.jsonl")]) == 2
    assert message in capsys.readouterr().err


def test_a_free_form_question_reaches_a_verdict(capsys):
    said = iter(["air scatters blue light", "air scatters light", "blue seas reflect"])
    with Server(lambda _: f"The answer is {next(said)}.") as server:
        assert (
            main(["ask", "Why is the sky blue?", "--model", "m", "--url", server.url, "--rounds", "1"]) == 0
        )
    assert capsys.readouterr().out.endswith("Verdict: air scatters blue light\n")
