"""`moot tune`, on simulated agents whose best team is known."""

import json
import tomllib
from collections import Counter

import pytest

from moot.agents.errors import InputError, MootError, RequestError
from moot.agents.tasks.loading import load_problems
from moot.cluster import load_recipe
from moot.cluster.cli.app import main
from moot.cluster.pipeline.run import PartlyDone
from moot.cluster.recipe.loading import SHIPPED
from moot.cluster.recipe.writing import as_toml
from moot.runtime.engines.interface import Unanswered
from moot.runtime.store.exports import debates_of
from support.billing import JUDGEMENT, Billing, is_judging
from support.commands import moot
from support.in_process import without_ray
from support.runs import sums, write_rows
from support.server import Server, prompt_of
from support.tuning import Population, coins, gain, independent, one_expert, persuadable, slight_edge, tuned

SMALL = {"tune__sizes": [3], "tune__protocols": ["debate"]}


def test_it_finds_the_planted_team_and_asks_nothing_twice(tmp_path, monkeypatch):
    agents = persuadable().install(monkeypatch)
    found = tuned(tmp_path, 150, **SMALL)
    assert (found["best"], found["kind"]) == ("debate CCC, 2 rounds", "debate")
    assert gain(found, "debate ABC, 2 rounds")["interval"][0] > 0.2
    assert found["tokens"] == agents.tokens.total()
    assert len(set(agents.requests)) == len(agents.requests)
    # Eleven teams have 27 seats, and need only three samples of each of the three personas.
    first = Counter(prompt for *_, prompt, _ in agents.requests if "wrote:" not in prompt)
    assert max(first.values()) == 3
    assert len({row["n"] for row in found["training"]}) > 1, "Nobody was dropped."

    held_out = {p.id for p in load_problems({"source": sums(range(150)), "holdout": 0.3}, "test")}
    is_held_out = [f"p{number}" in held_out for number, *_ in agents.requests]
    assert is_held_out == sorted(is_held_out)
    assert found["held_out"]["rows"][0]["n"] == len(held_out)

    agents.requests.clear()
    assert tuned(tmp_path, 150, **SMALL) == found
    assert agents.requests == []
    with pytest.raises(InputError, match=r"tune\.sizes was \[3\]"):
        tuned(tmp_path, 150, **SMALL | {"tune__sizes": [2]})


@pytest.mark.parametrize(("population", "kind"), [(one_expert, "single"), (independent, "vote")])
def test_it_answers_one_agent_or_a_vote_where_that_is_true(tmp_path, monkeypatch, population, kind):
    population().install(monkeypatch)
    found = tuned(tmp_path, 150, **SMALL | {"tune__sizes": [5]})
    assert found["kind"] == kind
    assert kind == "vote" or found["best"] == "single B"
    assert {"single": "Use one agent", "vote": "Just vote"}[kind] in (
        tmp_path / "tune/report.html"
    ).read_text()


@pytest.mark.slow
def test_it_seldom_reports_a_gain_where_there_is_none(tmp_path, monkeypatch):
    coins().install(monkeypatch)
    found = [tuned(tmp_path / str(seed), 200, seed=seed, **SMALL) for seed in range(12)]
    gains = [gain(each, over) for each in found for over in (each["single"], "debate ABC, 2 rounds")]
    assert sum(each["interval"][0] > 0 for each in gains if each) <= 1
    assert sum(each["kind"] == "single" for each in found) >= 9


@pytest.mark.slow
def test_it_finds_a_slight_edge_among_all_the_default_teams(tmp_path, monkeypatch):
    slight_edge().install(monkeypatch)
    found = [tuned(tmp_path / str(seed), 1000, seed=seed, debate__max_tokens=10**6) for seed in range(5)]
    assert sum(each["best"].split()[1].startswith("BBBBB") and each["kind"] == "vote" for each in found) >= 4


def test_money_decides_between_models_and_a_ratio_caps_the_cost(tmp_path, monkeypatch):
    Population(lambda model, _, n: n % 10 < (9 if model == "large" else 5)).install(monkeypatch)
    settings = SMALL | {
        "model__prompt_price": 1,
        "debate__agents": 1,
        "tune__models": [{"name": "large", "prompt_price": 20}],
    }
    found = tuned(tmp_path / "free", 100, **settings)
    assert found["agents"][found["best"].removeprefix("single ")]["model"] == "large"
    best = tomllib.loads((tmp_path / "free/tune/best.toml").read_text())
    assert best["agents"]["agent_1"]["model"] == {"name": "large", "prompt_price": 20}
    assert tuned(tmp_path / "capped", 100, **settings, tune__max_cost_ratio=5)["best"] == "single A"


def test_a_small_budget_tries_the_cheaper_teams_and_a_new_run_pays_only_for_the_rest(tmp_path, monkeypatch):
    agents = independent().install(monkeypatch)
    found = tuned(tmp_path / "small", 80, debate__max_tokens=50_000, **SMALL)
    assert found["tokens"] == agents.tokens.total() <= 50_000
    assert "debate AAA, 2 rounds" in found["untried"] and "vote ABC" not in found["untried"]
    assert "The budget did not cover" in (tmp_path / "small/tune/report.html").read_text()
    assert tuned(tmp_path / "whole", 80, tmp_path / "small", **SMALL)["untried"] == []
    assert len(set(agents.requests)) == len(agents.requests)


def test_it_resumes_to_the_same_result(tmp_path, monkeypatch):
    agents = independent().install(monkeypatch)
    whole = tuned(tmp_path / "whole", 60, **SMALL)
    late, *_ = agents.requests[len(agents.requests) * 2 // 3]
    agents.failing = lambda prompt: f"What is {late}+1" in prompt and Unanswered("The server is busy")
    agents.requests = []
    with pytest.raises(MootError, match=r"1 debate left\. The server is busy"):
        tuned(tmp_path / "stopped", 60, **SMALL)
    asked = {number for number, *_ in agents.requests}
    agents.failing, agents.requests = lambda _: None, []
    resumed = tuned(tmp_path / "stopped", 60, **SMALL)
    assert asked.isdisjoint(number for number, *_ in agents.requests)
    assert [resumed[key] for key in ("best", "held_out", "training")] == [
        whole[key] for key in ("best", "held_out", "training")
    ]


def test_a_team_that_cannot_hold_a_debate_has_it_wrong(tmp_path, monkeypatch):
    agents = Population(lambda *_: 0, lambda *_: 1).install(monkeypatch)
    agents.failing = lambda prompt: "wrote:" in prompt and "0+1" not in prompt and RequestError("Too long")
    own = tuned(tmp_path, 60, **SMALL)["held_out"]["rows"][0]
    assert own["failed"] and own["accuracy"] == pytest.approx(1 - own["failed"] / own["n"])


def test_the_written_recipe_runs_as_it_is_and_holds_no_secret(tmp_path, monkeypatch, capsys):
    without_ray(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hidden")
    monkeypatch.setenv("TEAM", "team-hidden")
    write_rows(tmp_path / "sums.jsonl", sums(range(20)))
    with Server() as server:
        (tmp_path / "mine.toml").write_text(f"""
            stages = ["debate"]
            task = "sums.jsonl"
            model = {{ name = "m", url = "{server.url}", headers = {{ x-team = "${{TEAM}}" }} }}
            debate.persona_actors = {{ min = 2, max = 64 }}
            debate.sampling.temperature = 0.7
            agents.agent_2 = {{ style = "Say \\"why\\".\\n<b>$x$</b>", persona = "<i>$odd$</i>" }}
            [tune]
            sizes = [2]
            models = [{{ name = "n", headers = {{ x-key = "header-hidden" }} }}]
        """)
        assert main(["tune", "mine.toml", "--out", "run", "--dry-run"]) == 0
        assert "tune, pilot" in capsys.readouterr().out and not server.requests
        assert main(["tune", "mine.toml", "--out", "run", "--limit", "2"]) == 0
        assert "Use one agent" in capsys.readouterr().out
        monkeypatch.chdir(tmp_path / "run")
        assert main(["run", "tune/best.toml", "--out", "../best"]) == 0
    assert {len(trace.turns) for trace in debates_of(tmp_path / "best")} == {1}
    mine, best = load_recipe(tmp_path / "mine.toml"), load_recipe("tune/best.toml")
    assert (best.model, best.task.source) == (mine.model, mine.task.source)
    assert (best.debate.sampling, best.debate.persona_actors) == (
        mine.debate.sampling,
        mine.debate.persona_actors,
    )
    assert not [file for file in (tmp_path / "run").rglob("*.*") if b"-hidden" in file.read_bytes()]
    assert "<i>" not in (tmp_path / "run/tune/report.html").read_text()


@pytest.mark.parametrize(("budget", "code"), [(3_000, 1), (60_000, 0)])
def test_it_never_exceeds_its_budget(tmp_path, monkeypatch, budget, code):
    without_ray(monkeypatch)
    problems = write_rows(tmp_path / "sums.jsonl", sums(range(500)))
    with Server(billing := Billing(failures=0.02)) as server:
        settings = {"debate__max_tokens": budget, "tune__sizes": [3], "tune__protocols": "['debate']"}
        assert moot("tune", server, tmp_path / "run", "--problems", problems, **settings) == code
    assert budget / 3 < billing.total <= budget


def test_open_answers_are_judged_and_problems_with_no_gold_are_refused(tmp_path, monkeypatch, capsys):
    without_ray(monkeypatch)

    def behave(body):
        if is_judging(body):
            return JUDGEMENT.replace("80", "90" if "Brief." in prompt_of(body) else "20")
        return "Brief." if "clear, brief" in prompt_of(body) else "Long."

    rows = [{"question": f"Write a poem about the number {n}."} for n in range(20)]
    problems, small = (
        write_rows(tmp_path / "poems.jsonl", rows),
        {"tune__sizes": [2], "tune__protocols": "[]"},
    )
    with Server(behave) as server:
        assert moot("tune", server, tmp_path / "none", "--problems", problems, task__kind="number") == 2
        assert moot("tune", server, tmp_path / "none", use_gold="false") == 2
        assert "has no answer" in capsys.readouterr().err and not server.requests
        assert moot("tune", server, tmp_path / "run", "--problems", problems, **small) == 0
    found = json.loads((tmp_path / "run/tune/summary.json").read_text())
    assert found["agents"][found["best"].removeprefix("single ")]["persona"] == "concise"


def test_a_judge_that_scores_nothing_stops_the_search_after_its_pilot(tmp_path, monkeypatch, capsys):
    without_ray(monkeypatch)
    problems = write_rows(tmp_path / "poems.jsonl", [{"question": f"Write poem {n}."} for n in range(20)])
    with Server(lambda _: "A poem.") as server:
        assert moot("tune", server, tmp_path / "run", "--problems", problems, tune__protocols=[]) == 2
    assert "The judges gave no usable score" in capsys.readouterr().err
    assert [stage.name for stage in (tmp_path / "run/tune").iterdir()] == ["pilot"]


def test_the_choice_is_written_even_if_a_held_out_problem_is_not_done(tmp_path, monkeypatch):
    agents = one_expert().install(monkeypatch)
    lost, *others = load_problems({"source": sums(range(30)), "holdout": 0.3}, "test")
    agents.failing = lambda prompt: lost.question in prompt and Unanswered("The server is busy")
    with pytest.raises(PartlyDone, match="has 1 problem left") as partly:
        tuned(tmp_path, 30, tune__sizes=[2], tune__protocols=[])
    assert partly.value.results["tune"]["held_out"]["rows"][0]["n"] == len(others)
    agents.failing = lambda _: None
    assert (
        tuned(tmp_path, 30, tune__sizes=[2], tune__protocols=[])["held_out"]["rows"][0]["n"]
        == len(others) + 1
    )


@pytest.mark.parametrize("shipped", sorted(SHIPPED.glob("*.toml")), ids=lambda path: path.stem)
def test_a_recipe_is_the_same_once_it_is_written(shipped):
    stored = load_recipe(shipped).stored()
    assert load_recipe(tomllib.loads(as_toml(stored))).stored() == stored
