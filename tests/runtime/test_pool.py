import asyncio
import os

import pytest

from moot.agents.errors import InputError, MootError
from moot.runtime.config import ModelSettings, PoolSettings
from moot.runtime.hosting import actor_pool
from moot.runtime.hosting.actors import Actor, EngineActor, spawn


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)


async def test_a_pool_grows_to_its_bound_and_shrinks_around_running_work(ray_cluster, monkeypatch):
    monkeypatch.setattr(actor_pool, "GROW_AFTER", 0.3)
    monkeypatch.setattr(actor_pool, "SHRINK_AFTER", 0.3)
    actors = actor_pool.ActorPool("test", 1, PoolSettings(min=1, max=3), lambda _: spawn(Actor))
    async with actors:
        held = [await actors.acquire() for _ in range(3)]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(actors.acquire(), 1.5)
        assert len(set(held)) == len(actors.members) == 3
        for member in held[:2]:
            actors.release(member)
        await until(lambda: len(actors.members) == 1)
        assert actors.members == held[2:]


async def first_member(actor, *arguments):
    pool = actor_pool.ActorPool("test", 1, PoolSettings(), lambda _: spawn(actor, *arguments))
    async with pool:
        await pool.acquire()


async def test_a_model_that_cannot_load_stops_the_pool_with_the_cause(ray_cluster, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(InputError, match="Cannot load the model"):
        await first_member(EngineActor, ModelSettings(name=str(tmp_path), engine="transformers"))


@pytest.mark.parametrize(
    ("die", "cause"),
    [(lambda: os._exit(1), "likely for want of memory"), (lambda: 1 / 0, "division by zero")],
    ids=["killed", "raised"],
)
async def test_an_actor_that_never_starts_stops_the_pool_with_the_cause(ray_cluster, die, cause):
    class Doomed(Actor):
        def __init__(self):
            die()

    with pytest.raises(MootError, match=f"^test died three times.*{cause}"):
        await first_member(Doomed)
