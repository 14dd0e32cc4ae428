"""What a provider's ways do to a whole run."""

import pytest
from aiohttp import web

from moot.cluster.cli import main
from moot.runtime.store.exports import debates_of
from support.commands import moot
from support.in_process import without_ray
from support.providers import Anthropic, OpenAI
from support.server import Server, drip, error, expression_in, solve


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    without_ray(monkeypatch)


def test_a_stored_recipe_still_adapts_its_defaults_and_the_users_value_stops_the_run(tmp_path, capsys):
    with OpenAI() as server:
        assert moot("debate", server, tmp_path / "run", "--limit", 2, debate__score=True) == 0
        assert main(["debate", "--out", str(tmp_path / "run"), "--limit=4"]) == 0
        assert moot("debate", server, tmp_path / "set", "--limit", 4, debate__sampling__temperature=0.7) == 2
    turns = [turn for trace in debates_of(tmp_path / "run") for turn in trace.turns]
    assert [turn.finish_reason for turn in turns] == ["stop"] * 16
    assert "rejects your temperature" in capsys.readouterr().err


def test_a_spent_account_stops_the_run_before_the_next_stage(tmp_path):
    with Anthropic() as server:
        server.has_credit = False
        assert moot("run", server, tmp_path, "--limit", 4, stages=["debate", "eval"]) == 2
    assert not list(tmp_path.glob("eval/**/*.parquet"))


def test_a_flagged_and_an_unanswered_problem_fail_alone(tmp_path):
    (problems := tmp_path / "sums.csv").write_text(
        "question,answer\n" + "".join(f"What is {n}+1?,{n + 1}\n" for n in range(6))
    )

    def behave(body):
        if expression_in(body) == "1+1":
            return web.Response(body=drip(), content_type="application/json")
        return error(403, "Your input was flagged.") if expression_in(body) == "2+1" else solve(body)

    with Server(behave) as server:
        assert moot("debate", server, tmp_path / "run", "--problems", problems, model__timeout=0.3) == 1
    assert len(list(debates_of(tmp_path / "run"))) == 4
    assert 5 <= [expression_in(body) for body in server.requests].count("1+1") <= 3 * 5
