"""Debates and evaluations after their problems or settings change, in place and with --from."""

import json
import shutil
from collections import Counter
from random import Random
from zlib import crc32

import pandas
import pytest

from moot.cluster.cli import main
from moot.runtime.store.exports import debates_of
from moot.runtime.store.run import Run
from moot.runtime.store.shards import Shards
from support.commands import moot
from support.debates import ROOT
from support.debates import moot as moot_in_a_process
from support.runs import asked_since, ids, summary, sums, write_rows
from support.server import Server, error, expression_in, prompt_of, solve

pytestmark = pytest.mark.usefixtures("ray_cluster")


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def old(server, tmp_path):
    """A run that has debated the six problems of `sums.jsonl`."""
    assert (
        moot(
            "debate",
            server,
            tmp_path / "old",
            "--problems",
            write_rows(tmp_path / "sums.jsonl", sums(range(6))),
        )
        == 0
    )
    server.requests.clear()
    return tmp_path / "old"


def test_a_new_run_reuses_what_matches_asks_the_rest_and_regrades_for_free(old, server, tmp_path):
    rows = sums([1, 2, 3, 4, 7])
    rows[0]["answer"], rows[1]["id"], rows[2]["question"] = "99", "renamed", "What is 2+2?"
    flags = ["--from", str(old), "--problems", write_rows(tmp_path / "other.jsonl", rows)]
    assert main(["run", "--out", str(tmp_path / "new"), *flags, "--set=stages=['debate']"]) == 0
    assert asked_since(server) == ["2+2", "7+1"]
    graded = {t.problem.id: (t.problem.gold, t.correct) for t in debates_of(tmp_path / "new")}
    assert graded == {
        "p1": ("99", False),
        "renamed": ("3", True),
        "p3": ("4", True),
        "p4": ("5", True),
        "p7": ("8", True),
    }
    assert ids(old) == [f"p{n}" for n in range(6)]


def test_the_same_problems_are_borrowed_and_not_copied(old, server, tmp_path):
    assert main(["debate", "--from", str(old), "--out", str(tmp_path / "new")]) == 0
    assert (server.requests, (tmp_path / "new/debate").exists(), ids(tmp_path / "new")) == (
        [],
        False,
        ids(old),
    )


def test_deleted_rows_are_set_aside_and_come_back_for_nothing(old, server, tmp_path, capsys):
    rows = sums([0, 2, 4])
    rows[0]["answer"] = "99"
    write_rows(tmp_path / "sums.jsonl", rows)
    assert main(["debate", "--out", str(old)]) == 0
    assert json.loads(capsys.readouterr().out)["correct"] == 2
    assert sorted(pandas.read_parquet(old / "debate/traces").id) == ids(old) == ["p0", "p2", "p4"]
    write_rows(tmp_path / "sums.jsonl", sums(range(6)))
    assert main(["debate", "--out", str(old)]) == 0
    assert ([trace.correct for trace in debates_of(old)], server.requests) == ([True] * 6, [])


def test_a_copied_shard_doubles_nothing(old, server, capsys):
    for shard in list(old.glob("debate/traces/*.parquet")):
        shutil.copy(shard, shard.with_name(f"copy of {shard.name}"))
    assert main(["export", str(old)]) == 0
    assert len(capsys.readouterr().out.splitlines()) == len(ids(old)) == 6
    assert main(["debate", "--out", str(old)]) == 0
    assert (
        json.loads(capsys.readouterr().out)["debates"] == len(pandas.read_parquet(old / "debate/traces")) == 6
    )


@pytest.mark.parametrize("columns", [{"name": ["x"]}, {"id": [1], "sample": [0], "turns": ["none"]}])
@pytest.mark.parametrize("command", ["export", "report", "team", "debate --out"])
def test_a_foreign_parquet_file_is_named(tmp_path, capsys, columns, command):
    run = shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "run")
    pandas.DataFrame(columns).to_parquet(run / "debate/traces/mine.parquet")
    assert main([*command.split(), str(run)]) == 2
    assert "mine.parquet is not a shard of Moot's debates" in capsys.readouterr().err


def test_another_task_is_refused_in_place(old, server, capsys):
    assert moot("debate", server, old, "--problems", "arithmetic", "--limit", 2, debate__examples=0) == 2
    assert 'task.source was "a file" and is now "arithmetic"' in capsys.readouterr().err
    assert (len(ids(old)), server.requests) == (6, [])


@pytest.mark.parametrize(
    "change",
    [
        "judges.for_grpo={}",
        "debate.lead=9",
        "debate.threshold=0.9",
        "debate.peer_count=2",
        "debate.examples=5",
        "debate.rewriter.model=other",
        "task.holdout=0.5",
        "task.shape=#+#",
        "model.dtype=float32",
    ],
)
def test_a_setting_that_shaped_nothing_may_change(old, server, change):
    assert main(["debate", "--out", str(old), "--set", change]) == 0
    assert (len(ids(old)), server.requests) == (6, [])


def test_an_evaluations_limit_is_for_that_command_only(server, tmp_path):
    problems, out = write_rows(tmp_path / "sums.jsonl", sums(range(8))), tmp_path / "run"
    assert moot("eval", server, out, "--problems", problems, "--limit", 3) == 0
    assert summary(out)["sums", "debate"]["n"] == len(asked_since(server)) == 3
    assert main(["eval", "--out", str(out)]) == 0
    assert (summary(out)["sums", "debate"]["n"], len(asked_since(server))) == (8, 5)


def test_files_of_one_name_are_two_tasks_and_a_moved_file_is_one(server, tmp_path):
    def evaluate(folder, count):
        assert (
            moot(
                "eval",
                server,
                tmp_path / "run",
                "--problems",
                write_rows(tmp_path / folder / "test.jsonl", sums(range(count))),
            )
            == 0
        )
        return {task: row["n"] for (task, _), row in summary(tmp_path / "run").items()}

    evaluate("a", 2)
    assert evaluate("b", 3) == {"test": 2, "test_2": 3}
    server.requests.clear()
    assert evaluate("a", 2) == evaluate("b", 3) == {"test": 2, "test_2": 3}
    shutil.rmtree(tmp_path / "a")
    assert (evaluate("moved", 2), server.requests) == ({"test": 2, "test_2": 3}, [])


def test_evaluation_keeps_the_verdict_of_the_statements_protocol(tmp_path):
    def behave(body):
        if "Check the facts" in prompt_of(body):
            return '{"reason": "True.", "score": 100}'
        return '{"reason": "Sound.", "logos": 5, "ethos": 5, "pathos": 5}'

    claims = write_rows(tmp_path / "claims.jsonl", [{"question": "Rain is wet.", "answer": "A"}])
    with Server(behave) as server:
        assert (
            moot("eval statements", server, tmp_path / "run", "--problems", claims, eval__methods=["debate"])
            == 0
        )
    assert summary(tmp_path / "run")["claims", "debate"]["accuracy"] == 1


def test_failures_are_retried_only_until_something_is_made_from_the_rest(tmp_path, capsys):
    problems, out = write_rows(tmp_path / "sums.jsonl", sums(range(4))), tmp_path / "run"
    with Server(
        lambda body: error(400, "Too long.") if expression_in(body) == "2+1" else solve(body)
    ) as server:
        assert moot("debate", server, out, "--problems", problems) == 1
        (trained := Run(out).stage("sft")).begin({"made_from": ["debate"]})
        trained.finish({})
        server.behave = solve
        server.requests.clear()
        assert main(["debate", "--out", str(out)]) == 1
        assert ("--from retries" in capsys.readouterr().err, server.requests) == (True, [])
        assert main(["debate", "--from", str(out), "--out", str(tmp_path / "new")]) == 0
        assert "2+1" in asked_since(server)


def fickle(body):
    """Right or wrong by the whole request, so that a debate which was reused by mistake shows."""
    mark = crc32(json.dumps(body, sort_keys=True).encode())
    return f"Mark {mark}. {solve(body) if mark % 3 else 'The answer is 0.'}"


SHAPING = {"model": ["m", "n"], "debate.agents": [2, 3], "debate.sampling.temperature": [0.2, 0.7]}
OTHERS = {"task.limit": [3, 5, 50], "debate.samples": [1, 2], "eval.limit": [2, 4], "debate.lead": [2, 3]}


def edit(random, rows, settings):
    row, number = random.choice(rows), random.randrange(100, 1000)
    match random.choice(["add", "delete", "gold", "reword", "rename", "shuffle", "team", "other", "other"]):
        case "add":
            rows.insert(random.randrange(len(rows)), *sums([number]))
        case "delete" if len(rows) > 2:
            rows.remove(row)
        case "gold":
            row["answer"] = str(number)
        case "reword":
            row["question"] = f"What is {number}+2?"
        case "rename":
            row["id"] = f"q{number}"
        case "shuffle":
            random.shuffle(rows)
        case kind:
            key, values = random.choice(list((SHAPING if kind == "team" else OTHERS).items()))
            settings[key] = random.choice(values)


def held(run):
    """Every debate of a run, by stage."""
    ((task, _), *_) = summary(run)
    paths = {"debate": "debate", "eval": f"eval/{task}/debate", "single": f"eval/{task}/single"}
    stages = {name: Run(run).find(path) for name, path in paths.items()}
    return {
        path: sorted(Shards(stage), key=lambda t: (t.problem.id, t.sample)) for path, stage in stages.items()
    }


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_after_random_edits_a_run_from_an_old_one_equals_a_fresh_one_and_asks_only_for_what_changed(
    tmp_path, seed
):
    random, rows, paid = Random(seed), sums(range(6)), set()
    settings = {key: values[0] for key, values in (SHAPING | OTHERS).items()} | {"stages": ["debate", "eval"]}
    with Server(fickle) as server:

        def run(kind, step, *flags):
            server.requests.clear()
            problems = write_rows(tmp_path / f"sums-{step // 2}.jsonl", rows)
            assert (
                moot("run", server, tmp_path / f"{kind}-{step}", "--problems", problems, *flags, **settings)
                == 0
            )
            openings = [
                b for b in server.requests if "step by step" in prompt_of(b) and "wrote" not in prompt_of(b)
            ]
            return Counter(f"What is {expression_in(body)}?" for body in openings)

        for step in range(6):
            asked = run("edited", step, *(["--from", tmp_path / f"edited-{step - 1}"] if step else []))
            run("fresh", step)
            fresh = held(tmp_path / f"fresh-{step}")
            assert held(tmp_path / f"edited-{step}") == fresh
            assert summary(tmp_path / f"edited-{step}") == summary(tmp_path / f"fresh-{step}")
            team = tuple(settings[key] for key in SHAPING)
            needed = {
                (team, path, t.problem.question, t.sample) for path in ("debate", "eval") for t in fresh[path]
            }
            assert asked == Counter(question for _, _, question, _ in needed - paid)
            paid |= needed
            for _ in range(random.randint(1, 3)):
                edit(random, rows, settings)


def test_another_runs_work_is_reused_only_if_the_same_code_made_it(server, tmp_path):
    def debate(out, last, other, *flags):
        (tmp_path / "reuse_seats.py").write_text(f"SEAT = {last}")
        (tmp_path / "reuse_rules.py").write_text(
            "from reuse_seats import SEAT\n"
            "def pick(turns):\n    return turns[SEAT]\n"
            f"def rule(problem, turns, panel):\n    return pick(turns).answer  # {other}\n"
            f"def unrelated():\n    return {other}\n"
        )
        arguments = [
            "--model=m",
            f"--url={server.url}",
            "--set=debate.verdict=reuse_rules:rule",
            "--out",
            out,
        ]
        done = moot_in_a_process("debate", *arguments, *flags, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return len(asked_since(server))

    assert debate("old", 0, 1, "--limit=2") == 2
    assert debate("same", 0, 22, "--limit=2", "--from=old") == 0
    assert debate("other", -1, 1, "--limit=2", "--from=old") == 2
    assert debate("old", -1, 1, "--limit=2") == 0
