"""The Ray actors. None holds anything that a new one could not rebuild, so any may die."""

import asyncio
import gc
import os
from collections.abc import Mapping, Sequence
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from ...agents.debate.chat import Reply
from ...agents.debate.trace import Trace
from ...agents.problem import Problem
from ..config import ModelSettings
from ..engines.interface import Engine, EngineLost, OnText, Request
from ..engines.opening import open_engine
from ..teams.spec import TeamSpec

Replicas = Mapping[str, Any]
"""For each model's key, where one debate's requests go: a URL or an engine actor."""


async def result(call: Any) -> Any:
    """Await an actor's call, and raise its error as it was raised there."""
    try:
        return await call
    except RayTaskError as error:
        raise error.cause from None


class Actor:
    async def start(self) -> None:
        """Set up here and not in `__init__`, whose errors reach the driver only as a dead actor."""

    async def outlive(self) -> None:
        """Never returns, so the call fails at the moment that the actor dies."""
        await asyncio.Event().wait()

    async def close(self) -> None:
        pass


class EngineActor(Actor):
    """One loaded copy of a model, or the one client of a URL that has a rate limit."""

    def __init__(self, model: ModelSettings, api_key: str | None = None, steerable: bool = False) -> None:
        self.model, self.api_key, self.steerable = model, api_key, steerable

    async def start(self) -> None:
        self.engine = await open_engine(self.model, self.steerable, self.api_key)

    async def generate(self, request: Request) -> Reply:
        try:
            return await self.engine.generate(request)
        except Exception:
            # vLLM's processes can die under a living actor, which would then fail every request.
            if check_health := getattr(self.engine, "check_health", None):
                try:
                    await check_health()
                except Exception:
                    os._exit(1)
            raise

    async def close(self) -> None:
        await self.engine.close()


class RemoteEngine:
    def __init__(self, actor: Any) -> None:
        self.actor = actor

    async def generate(self, request: Request, on_text: OnText | None = None) -> Reply:
        try:
            reply = await result(self.actor.generate.remote(request))
        except RayError as error:
            raise EngineLost(f"An engine actor was lost ({type(error).__name__}).") from None
        if on_text:
            on_text(reply.text)
        return reply

    async def close(self) -> None:
        pass


class _TeamActor(Actor):
    def __init__(self, teams: Sequence[TeamSpec], api_keys: Mapping[str, str | None]) -> None:
        self.teams, self.api_keys = teams, api_keys
        self.models = {seat.model.key: seat.model for team in teams for seat in team.speakers}
        self.clients: dict[tuple[str, str], Engine] = {}

    async def start(self) -> None:
        for key, model in self.models.items():
            for url in model.url:
                one = model.model_copy(update={"url": (url,)})
                self.clients[key, url] = await open_engine(one, api_key=self.api_keys[key])
        # Every turn makes many short-lived objects, and each collection would walk all the imports again.
        gc.freeze()
        gc.set_threshold(20_000)

    async def close(self) -> None:
        await asyncio.gather(*(client.close() for client in self.clients.values()))

    def engines(self, replicas: Replicas) -> dict[str, Engine]:
        return {
            key: self.clients[key, replica] if isinstance(replica, str) else RemoteEngine(replica)
            for key, replica in replicas.items()
        }


class PersonaActor(_TeamActor):
    """Plays a team's personas through whole debates, so the driver makes one call a debate, not a turn."""

    async def debate(self, team: int, problem: Problem, sample: int, replicas: Replicas) -> Trace:
        return await self.teams[team].play(problem, self.engines(replicas), sample)


class JudgeActor(_TeamActor):
    async def score(self, team: int, trace: Trace, replicas: Replicas) -> Trace:
        return await self.teams[team].score(trace, self.engines(replicas))


def spawn(actor: type[Actor], *arguments: Any, cpus: float = 0, gpus: float = 0) -> Any:
    """Start an actor. One that mostly waits asks for no CPU, or placement would hang on a small machine."""
    options = {
        "num_cpus": cpus,
        "num_gpus": gpus,
        "max_concurrency": 100_000,
        "scheduling_strategy": "SPREAD",
    }
    return ray.remote(actor).options(**options).remote(*arguments)
