"""Budgets are ceilings, by the server's own count."""

import json
from random import Random

import pytest

from moot.agents.debate.chat import assistant, user
from moot.agents.errors import InputError
from moot.cluster.cli.app import main
from moot.cluster.recipe.loading import load_recipe
from moot.runtime import hold_debate
from moot.runtime.budget.spending import BudgetSpent
from moot.runtime.store.exports import debates_of
from support.billing import Billing
from support.commands import moot
from support.debates import SUM, write_problems
from support.in_process import without_ray
from support.server import Server, completion, expression_in, solve

PRICES = {"model__prompt_price": 2, "model__completion_price": 10}


@pytest.fixture
def run(monkeypatch, tmp_path):
    without_ray(monkeypatch)
    problems = write_problems(tmp_path / "problems.jsonl", 300)

    def run(server, *flags, command="debate", **settings):
        return moot(command, server, tmp_path / "run", "--problems", problems, *flags, **settings)

    return run


def remembered(tmp_path):
    return json.loads((tmp_path / "run/spent.json").read_text())


@pytest.mark.parametrize("seed", range(8))
def test_a_run_uses_most_of_its_budget_and_never_more(run, tmp_path, seed):
    random = Random(seed)
    budget, failures = random.randrange(40_000, 120_000), random.choice([0, 0.05])
    settings = {"debate__score": random.random() < 0.5, "debate__agents": random.choice([2, 3, 5])}
    bill = Billing(seed, failures, thinking=random.choice([0, 200]))
    with Server(bill) as server:
        for ceiling in (budget, budget, 2 * budget):
            assert run(server, debate__max_tokens=ceiling, **settings) == 1
            assert 0.7 * ceiling < bill.total <= remembered(tmp_path)["tokens"] <= ceiling
    saved = {trace.problem.question for trace in debates_of(tmp_path / "run")}
    begun = {f"What is {expression_in(body)}?" for body in server.requests}
    assert len(begun - saved) <= 1


@pytest.mark.parametrize("seed", range(2))
def test_a_cost_is_a_ceiling_too(run, seed):
    bill = Billing(seed, failures=0.03)
    with Server(bill) as server:
        assert run(server, debate__max_cost=0.25, **PRICES) == 1
    assert 0.18 < (2 * bill.tokens["prompt"] + 10 * bill.tokens["completion"]) / 1e6 <= 0.25


def test_one_budget_covers_the_debates_and_their_evaluation(run, tmp_path, capsys):
    bill = Billing()
    with Server(bill) as server:
        assert run(server, "--limit", 8) == 0
        ceiling = bill.total + 30_000
        assert run(server, command="eval", debate__max_tokens=ceiling, debate__score=False) == 1
    assert ceiling - 10_000 < bill.total == remembered(tmp_path)["tokens"] <= ceiling
    assert "Raise debate.max_tokens" in capsys.readouterr().err


def test_debates_from_before_the_run_kept_count_or_had_prices_are_counted(run, tmp_path):
    with Server() as server:
        assert run(server, "--limit", 10) == 0
        (tmp_path / "run/spent.json").unlink()
        assert run(server, "--limit", 20, debate__max_cost=0.002, **PRICES) == 1
        assert (len(server.requests), remembered(tmp_path)) == (30, {"tokens": 450, "cost": 0.0021})


def test_a_limit_above_the_budget_is_lowered_to_what_is_left(run, tmp_path):
    bill = Billing()
    with Server(bill) as server:
        assert run(server, debate__max_tokens=30_000, debate__sampling__max_tokens=100_000) == 1
    assert 20_000 < bill.total <= 30_000
    assert all(turn.finish_reason == "stop" for trace in debates_of(tmp_path / "run") for turn in trace.turns)


@pytest.mark.parametrize(("budget", "debates"), [(2_000, 0), (8_000, 1), (40_000, 4)])
def test_a_small_budget_is_mostly_used_on_long_conversations(run, tmp_path, budget, debates):
    history = [user("We spoke before. " * 120), assistant("So we did. " * 180)]
    rows = ({"messages": [*history, user(f"What is {n}+1?")], "answer": str(n + 1)} for n in range(20))
    (tmp_path / "problems.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with Server(bill := Billing()) as server:
        assert run(server, debate__max_tokens=budget, debate__stop_early=False) == 1
    assert (0.75 * budget if debates else 0) <= bill.total <= budget
    assert not debates or len(list(debates_of(tmp_path / "run"))) >= debates


def test_a_server_that_thinks_past_the_limit_is_allowed_for(run):
    def think(body):
        return completion(solve(body)) | {"usage": {"prompt_tokens": 100, "completion_tokens": 3000}}

    with Server(think) as server:
        assert run(server, debate__max_tokens=100_000) == 1
    assert 70_000 < 3100 * len(server.requests) <= 100_000


def test_one_problem_that_the_budget_cannot_cover_does_not_hold_up_the_rest(run, tmp_path):
    file = tmp_path / "problems.jsonl"
    file.write_text(file.read_text().replace("What is 0+1?", "Well. " * 5000 + "What is 0+1?"))
    with Server() as server:
        assert run(server, "--limit", 10, debate__max_tokens=20_000) == 1
    assert len(list(debates_of(tmp_path / "run"))) == 9


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_cost_without_prices_is_refused(run, capsys, flags):
    with Server() as server, Server() as other:
        assert run(server, *flags, debate__max_cost=1) == 2
        assert "needs prices" in capsys.readouterr().err
        mixed = {"debate__max_cost": 1, "agents__agent_2__model__url": other.url, **PRICES}
        assert run(server, *flags, **mixed) == 2
        assert other.url in capsys.readouterr().err
        assert not server.requests
        assert run(server, "--limit", 1, *flags, **mixed, agents__agent_2__model__prompt_price=0) == 0


def test_one_debate_keeps_to_the_budget(capsys):
    bill = Billing(thinking=500)
    with Server(bill) as server:
        model = {"name": "m", "url": server.url}
        with pytest.raises(InputError, match="needs prices"):
            hold_debate(load_recipe({"model": model, "debate": {"max_cost": 1}}).team(), SUM)
        debate = {"max_tokens": 2500, "stop_early": False}
        with pytest.raises(BudgetSpent):
            hold_debate(load_recipe({"model": model, "debate": debate}).team(), SUM)
        assert 1000 < bill.total <= 2500
        flags = ["--model", "m", "--url", server.url, "--set", "debate.max_tokens=50"]
        assert main(["ask", "What is 2+3?", *flags]) == 1
    assert "budget is spent" in capsys.readouterr().err
