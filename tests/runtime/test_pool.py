import asyncio
import os

import pytest

from moot.agents.errors import InputError, MootError
from moot.runtime.config import ModelSettings, PoolSettings
from moot.runtime.hosting import pool
from moot.runtime.hosting.actors import Actor, EngineActor, spawn


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)


async def test_a_pool_grows_to_its_bound_and_shrinks_around_running_work(ray_cluster, monkeypatch):
    monkeypatch.setattr(pool, "GROW_AFTER", 0.3)
    monkeypatch.setattr(pool, "SHRINK_AFTER", 0.3)
    actors = pool.ActorPool("test", 1, PoolSettings(min=1, max=3), lambda _: spawn(Actor))
    tending = asyncio.create_task(actors.autoscale())
    held = [await actors.acquire() for _ in range(3)]
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(actors.acquire(), 1.5)
    assert len(set(held)) == len(actors.members) == 3
    for member in held[:2]:
        actors.release(member)
    await until(lambda: len(actors.members) == 1)
    assert actors.members == held[2:]
    tending.cancel()
    await asyncio.wait([tending])


async def test_a_model_that_cannot_load_stops_the_pool_with_the_cause(ray_cluster, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    model = ModelSettings(name=str(tmp_path), engine="transformers")
    with pytest.RaisesGroup(pytest.RaisesExc(InputError, match="Cannot load the model")):
        await pool.ActorPool("test", 1, PoolSettings(), lambda _: spawn(EngineActor, model)).autoscale()


@pytest.mark.parametrize(
    ("die", "cause"),
    [(lambda: os._exit(1), "likely for want of memory"), (lambda: 1 / 0, "division by zero")],
    ids=["killed", "raised"],
)
async def test_an_actor_that_never_starts_stops_the_pool_with_the_cause(ray_cluster, die, cause):
    class Doomed(Actor):
        def __init__(self):
            die()

    with pytest.RaisesGroup(pytest.RaisesExc(MootError, match=f"^test died three times.*{cause}")):
        await pool.ActorPool("test", 1, PoolSettings(), lambda _: spawn(Doomed)).autoscale()
