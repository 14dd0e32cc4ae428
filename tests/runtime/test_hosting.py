"""One calculation of resources, and one recovery, whatever a model is hosted for."""

import asyncio

import pytest

from moot.agents.errors import InputError
from moot.agents.problem import Problem
from moot.cluster.recipe.loading import load_recipe
from moot.runtime import hold_debate
from moot.runtime.blocking import wait_for
from moot.runtime.budget.spending import BudgetSpent, Spending, read_spent, write_spent
from moot.runtime.config import ModelSettings
from moot.runtime.hosting.hardware import Hardware
from moot.runtime.hosting.judges import judge_service
from moot.runtime.store.folder import Folder
from moot.trainers.vectors.readers import readers
from support.actors import kill
from support.debates import SUM
from support.server import Server

CPUS, GPUS = Hardware((8, 4)), Hardware((8,), (4,))


@pytest.mark.parametrize(
    ("hardware", "model", "copies", "cpus", "gpus"),
    [
        (CPUS, {}, 1, 4, 0),
        (CPUS, {}, 3, 2, 0),
        (CPUS, {}, 16, 0.5, 0),
        (CPUS.beside(1), {}, 1, 0, 0),
        (CPUS, {"tensor_parallel": 2}, 1, 0, 2),
        (GPUS, {"gpu_share": 0.25}, 1, 0, 0.25),
        (GPUS, {"gpu_share": 0.25, "tensor_parallel": 2}, 1, 0, 2),
    ],
)
def test_what_a_copy_of_a_model_asks_for(hardware, model, copies, cpus, gpus):
    assert hardware.resources(ModelSettings(**model), copies) == {"num_cpus": cpus, "num_gpus": gpus}


def test_a_judge_that_has_no_gpu_beside_training_is_refused():
    GPUS.beside(3).check_fit([ModelSettings()])
    with pytest.raises(InputError, match="need 5 GPUs and there are 4"):
        GPUS.beside(4).check_fit([ModelSettings()])


async def test_a_reader_of_activations_is_replaced(ray_cluster, tiny_model):
    async with readers(tiny_model) as pool:
        before = await pool.map("about", [()])
        kill("ReaderActor")
        assert await asyncio.wait_for(pool.map("about", [()]), 120) == before == [(2, tiny_model)]


def test_a_rewards_judge_outlives_its_engine_and_its_service(ray_cluster):
    with Server(lambda _: '{"reason": "", "score": 80}') as server:
        model = {"name": "m", "url": server.url, "requests_per_minute": 6000}  # A rate gives it an actor.
        team = load_recipe({"model": model, "judges": {"judge": {}}}).team()
        with judge_service(team, Hardware.of_cluster()) as judges:
            for actor in ("EngineActor", "JudgeService"):
                kill(actor)
                assert wait_for(judges.score(SUM, "Five.")) == 0.8


def test_a_rewards_judge_spends_only_what_is_left_of_the_runs_budget(ray_cluster, tmp_path):
    run = Folder(tmp_path)
    write_spent(run, Spending(9300))
    with Server(lambda _: '{"reason": "", "score": 80}') as server:
        model = {"name": "m", "url": server.url}
        team = load_recipe({"model": model, "judges": {"judge": {}}, "debate": {"max_tokens": 10_000}}).team()
        with judge_service(team, Hardware.of_cluster(), run) as judges, pytest.raises(BudgetSpent):
            for _ in range(100):
                assert wait_for(judges.score(SUM, "Five.")) == 0.8
    assert 9300 < read_spent(run).tokens == 9300 + 15 * len(server.requests) <= 10_000


def test_one_debate_leaves_a_dead_url_for_a_living_one():
    with Server() as dead:
        pass
    with Server() as living:
        team = load_recipe({"model": {"name": "m", "url": [dead.url, living.url]}}).team()
        assert hold_debate(team, SUM).correct


def test_one_debate_follows_the_seed(tiny_model):
    def texts(seed):
        recipe = load_recipe(
            {"seed": seed, "model": tiny_model}, {"debate.sampling.max_tokens": 6, "debate.rounds": 1}
        )
        return [turn.text for turn in hold_debate(recipe.team(), Problem("q", "Why?")).turns]

    assert texts(1) == texts(1) != texts(2)
