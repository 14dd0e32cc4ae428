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


def graded(path, capsys):
    assert main(["grade", str(path)]) == 0
    return list(map(json.loads, capsys.readouterr().out.splitlines()))


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def test_reasoning_passes_through_and_is_never_graded(tmp_path, capsys):
    rows = [
        {"gold": "71", "reasoning": "The answer is 61.", "reply": "It comes to 71."},
        {"gold": "61", "reasoning": "The answer is 61.", "reply": None},
        {"gold": "71", "reasoning": None, "reply": "The answer is 61.</think>It comes to 71."},
    ]
    answers = [{"answer": "71", "correct": True}, {"answer": None, "correct": False}]
    expected = [row | answers[n % 2] for n, row in enumerate(rows)]
    assert graded(write_rows(tmp_path / "t.jsonl", rows), capsys) == expected


@pytest.mark.parametrize(
    "labels", [["Billing", "tech_issue"], '["Billing", "tech_issue"]', "Billing|tech_issue"]
)
def test_a_table_may_give_its_labels(tmp_path, capsys, labels):
    rows = [{"gold": "billing", "labels": labels, "reply": reply} for reply in ("It is billing.", "Refunds")]
    rows = graded(write_rows(tmp_path / "t.jsonl", rows), capsys)
    assert [(row["answer"], row["correct"]) for row in rows] == [("Billing", True), (None, False)]


def test_a_number_among_formulas_is_graded_as_one(tmp_path, capsys):
    pairs = [("8", "2^3"), ("025", "25"), ("6 - 5i", "-5i + 6"), ("25\\%", "0.25"), ("$20$", "20.0")]
    rows = [{"gold": gold, "reply": f"\\boxed{{{reply}}}"} for gold, reply in pairs]
    assert all(row["correct"] for row in graded(write_rows(tmp_path / "t.jsonl", rows), capsys))


def test_decimal_commas_are_read_by_the_tables_convention_or_refused(tmp_path, capsys):
    (table := tmp_path / "t.csv").write_text("gold;reply\n3,50 €;3.5\n1,125;1.125\n12.000;12000\n")
    assert [row["correct"] for row in graded(table, capsys)] == [True] * 3
    table.write_text("gold;reply\n1,125;1125\n")
    assert main(["grade", str(table)]) == 2
    assert "line 2: the gold '1,125' could be a decimal" in capsys.readouterr().err


def test_open_replies_that_differ_in_spacing_outvote_one_that_differs_in_a_sign(capsys):
    said = iter(["n + 2", "n - 2", "n  + 2"])
    with Server(lambda _: next(said)) as server:
        assert main(["ask", "Write the code.", "--model", "m", "--url", server.url, "--rounds", "1"]) == 0
    assert capsys.readouterr().out.split()[-3:] == ["n", "+", "2"]
