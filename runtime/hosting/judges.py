"""A team's judges as actors that any process can ask, such as a training worker."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.exceptions import RayError

from ...agents.debate.trace import Trace, Turn
from ...agents.errors import MootError
from ...agents.problem import Problem
from ..blocking import wait_for
from ..engines.interface import EngineLost
from ..ray_session import cluster_has_gpu
from ..teams.spec import TeamSpec
from .actors import EngineActor, JudgeActor, Replicas, result, spawn


@dataclass(frozen=True)
class JudgeClient:
    actor: Any
    replicas: Replicas

    async def score(self, problem: Problem, reply: str) -> float | None:
        """The judges' mean score from 0 to 1, or None if none of them gave one."""
        trace = Trace(problem, (Turn(1, "", "", reply, None, persona=""),), None, None)
        try:
            return (await result(self.actor.score.remote(0, trace, self.replicas))).score
        except EngineLost:
            return None
        except RayError:
            raise MootError("Ray lost the judges: run the command again to resume.") from None


@contextmanager
def seated(team: TeamSpec) -> Iterator[JudgeClient]:
    """Call it inside a Ray session. A judge that Moot loads takes its share of a GPU, and no cores."""
    gpu, settings = cluster_has_gpu(), team.settings.model_copy(update={"anonymity": "off"})
    team = replace(team, agents=(), rewriter=None, settings=settings).with_engine_kinds(gpu)
    models = {seat.model.key: seat.model for seat in team.speakers}
    engines = {
        key: spawn(EngineActor, model, gpus=gpu * model.tensor_parallel * model.gpu_share)
        for key, model in models.items()
        if not model.url
    }
    judge = spawn(JudgeActor, [team], {key: os.environ.get(m.api_key_env) for key, m in models.items()})
    actors = [judge, *engines.values()]

    async def start() -> None:
        await asyncio.gather(*(result(actor.start.remote()) for actor in actors))

    try:
        wait_for(start())
        yield JudgeClient(
            judge, {key: engines[key] if key in engines else m.url[0] for key, m in models.items()}
        )
    finally:
        ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=10)
        for actor in actors:
            ray.kill(actor)
