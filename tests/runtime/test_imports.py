import json
from collections import Counter

import pytest

from moot.agents.debate.transcript import render
from moot.agents.tasks.twins import ProblemSet
from moot.cluster.cli.app import main
from moot.runtime.store.exports import debates_of
from moot.trainers.config import SftSettings
from moot.trainers.sft.examples import final_examples, ladder_examples, usable_debates


def text(rounds, consensus):
    blocks = []
    for number, replies in enumerate(rounds, 1):
        title, tag = ("Initial Solutions", "Solution") if number == 1 else ("Revision", "Revision")
        blocks += [f"<|Round {number} - {title}|>"]
        blocks += [f"<|Agent {seat} {tag}|>: {reply}" for seat, reply in enumerate(replies, 1)]
    return "\n\n".join([*blocks, f"<|Consensus|>\n{consensus}", "<|endofdebate|>"])


FIVE, SIX = "Add.\n\nSo \\(\\boxed{5}\\).", "It is \\boxed{6}"
TWO_ROUNDS = text(
    [[FIVE, SIX, SIX], [FIVE, FIVE, SIX]], "A majority of agents converged on the solution of \\boxed{5}"
)
ONE_ROUND = text([[SIX] * 3], "All agents reached a consensus of \\boxed{6}")
PROSE = text(
    [["No such treaty.", "It was in 1872.", "None exists."]], "A majority of agents agreed: It is made up."
)
SUMMARY = text([["Wet.", "It rained."]], "Agent 2 had the highest average ROUGE-L agreement.")
SUMS = [
    {"question": "2+3", "debate_trace": TWO_ROUNDS, "gold_answer": "5"},
    {"question": "2+3", "debate_trace": ONE_ROUND, "gold_answer": 5},
    {
        "question": "1+4",
        "debate_trace": text([[FIVE, SIX]], "No consensus after 1 round"),
        "gold_answer": "5",
    },
]
TRAITS = [{"question": "Which treaty?", "debate_trace": PROSE, "consensus_type": "majority"}]
MIXTURE = {
    "arithmetic": [{"task": "arithmetic", "question": "2+3", "trace": TWO_ROUNDS, "answer": "5"}],
    "cnn": [{"task": "cnn_dailymail", "question": "Summarise.", "trace": SUMMARY, "answer": "Made up."}],
}


@pytest.fixture
def imported(tmp_path):
    def run(content, name="in.json", code=0):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        out = tmp_path / f"run-{name}"
        assert main(["import", str(tmp_path / name), "--out", str(out)]) == code
        return out

    return run


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (SUMS, [("5", True, 2, 0), ("6", False, 1, 1), (None, False, 1, 0)]),
        (TRAITS, [("It is made up.", None, 1, 0)]),
        (MIXTURE, [("5", True, 2, 0), ("It rained.", None, 1, 0)]),
    ],
)
def test_the_authors_three_shapes_can_be_trained_on(imported, content, expected):
    traces = list(debates_of(imported(content)))
    assert [(t.answer, t.correct, len(t.rounds), t.sample) for t in traces] == expected
    debates = list(usable_debates(traces, SftSettings(), ProblemSet(), Counter()))
    not_known_wrong = [answer for answer, right, *_ in expected if answer and right is not False]
    assert len(ladder_examples(debates, SftSettings(), 0)) == len(not_known_wrong)


def test_final_only_learns_a_last_reply_that_gave_the_verdict(imported):
    [example] = final_examples(list(debates_of(imported(SUMS[:1]))), SftSettings(), 0)
    assert example.text == f"{FIVE}\n\n<|endofdebate|>"


@pytest.mark.parametrize(
    ("format", "name"),
    [("jsonl", "a.jsonl"), ("parquet", "a.parquet"), ("paper", "a.json"), ("messages", "a.jsonl")],
)
def test_an_export_comes_back_the_same(imported, capsysbinary, format, name):
    first = imported(SUMS + (TRAITS if format in ("jsonl", "parquet") else []))
    capsysbinary.readouterr()
    assert main(["export", str(first), "--format", format]) == 0
    before, after = list(debates_of(first)), list(debates_of(imported(capsysbinary.readouterr().out, name)))
    if format in ("jsonl", "parquet"):
        assert after == before
    else:
        assert [render(t) for t in after] == [render(t) for t in before if t.answer]


def test_importing_again_adds_nothing_and_other_debates_are_refused(imported, capsys):
    imported(SUMS)
    out = imported(SUMS)
    imported(TRAITS, code=2)
    assert "already has other debates" in capsys.readouterr().err
    assert main(["run", "--out", str(out), "--set", "stages=['debate']"]) == 0
    assert main(["debate", "--out", str(out)]) == 2
    assert len(list(debates_of(out))) == 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "?"}, "row 2: there is no 'debate_trace' column"),
        ({"question": "?", "trace": "Just text."}, "row 2: 'trace' has no agent's tag"),
        ({"question": "?", "turns": [{"round": "one"}]}, "row 2: not a debate (0.round"),
        ({"messages": []}, "row 2: 'messages' must end with"),
    ],
)
def test_a_bad_row_is_named_and_leaves_no_run(imported, capsys, row, message):
    assert not imported([SUMS[0], row], code=2).exists()
    assert message in capsys.readouterr().err
