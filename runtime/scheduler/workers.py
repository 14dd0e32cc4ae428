"""All the actors that some teams need, and holding one debate on them."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import ray

from ...agents.debate.trace import Trace
from ...agents.errors import InputError
from ...agents.problem import Problem
from ..config import ModelSettings, PoolSettings
from ..engines.interface import Unreachable
from ..hosting.actors import EngineActor, JudgeActor, PersonaActor, result, spawn
from ..hosting.pool import ActorPool, Member, Pool
from ..ray_session import cluster_can_grow, cluster_has_gpu, cpus_each
from ..teams.spec import TeamSpec

_DEBATES_PER_ACTOR = 256


@dataclass
class Reservation:
    """What one debate holds until it ends. It stays with one replica of each model, which has its prefix."""

    team: int
    persona: Member
    replicas: dict[str, Member]


class WorkerPools:
    def __init__(self, teams: Sequence[TeamSpec]) -> None:
        gpu = cluster_has_gpu()
        self.teams = [team.with_engine_kinds(gpu) for team in teams]
        self._loads = [Counter(seat.model.key for seat in team.speakers) for team in self.teams]
        models = {seat.model.key: seat.model for team in self.teams for seat in reversed(team.speakers)}
        self._keys = {key: os.environ.get(model.api_key_env) for key, model in models.items()}
        embedded = [model for model in models.values() if not model.url]
        self._gpu, self._cpus = gpu, cpus_each(sum(model.replicas.min for model in embedded) or 1)
        _check_gpus(embedded, gpu)
        self.engines = {key: self._engine_pool(model) for key, model in models.items()}
        self._urls = {key: model.url for key, model in models.items()}
        self._answered = False
        settings = self.teams[0].settings
        self.personas = self._team_pool("the personas", PersonaActor, settings.persona_actors)
        self.judges = self._team_pool("the judges", JudgeActor, settings.judge_actors)
        self.pools = [self.personas, *self.engines.values()]
        if any(team.settings.score for team in teams):
            self.pools.append(self.judges)

    def _team_pool(self, name: str, actor: type[PersonaActor | JudgeActor], bounds: PoolSettings) -> Pool:
        def start(number: int) -> object:
            # The first ask for nothing, so that they always fit. Later ones make an autoscaler add nodes.
            cpus = 0.25 if number >= bounds.min and cluster_can_grow() else 0
            return spawn(actor, self.teams, self._keys, cpus=cpus)

        return ActorPool(name, _DEBATES_PER_ACTOR, bounds, start)

    def _engine_pool(self, model: ModelSettings) -> Pool:
        slots = model.slots(model.engine_kind(self._gpu))
        if model.url and not model.requests_per_minute:
            return Pool(model.name, slots, model.url)
        if model.url:  # A rate holds only if one client makes all the requests.
            each = [model.model_copy(update={"url": (url,)}) for url in model.url]
            bounds = PoolSettings(min=len(each), max=len(each))
            return ActorPool(
                model.name, slots, bounds, lambda i: spawn(EngineActor, each[i], self._keys[model.key])
            )
        gpus = _gpus(model, self._gpu)
        cpus = 0 if gpus else self._cpus
        steerable = any(s.steering and s.model.key == model.key for t in self.teams for s in t.agents)
        pool = ActorPool(
            model.name,
            slots,
            model.replicas,
            lambda _: spawn(EngineActor, model, None, steerable, cpus=cpus, gpus=gpus),
        )
        if not gpus:  # A full batch takes minutes on a CPU, and a newcomer should see a debate sooner.
            pool.opening = min(slots, 12)
        return pool

    async def reserve(self, team: int) -> Reservation:
        """Wait until there is room for one more debate. Two tasks that called this could deadlock."""
        replicas = {key: await self.engines[key].acquire(load) for key, load in self._loads[team].items()}
        return Reservation(team, await self.personas.acquire(), replicas)

    async def debate(self, room: Reservation, problem: Problem, sample: int) -> Trace:
        """Hold a debate in a room, and give the room back."""
        replicas = {key: member.handle for key, member in room.replicas.items()}
        try:
            trace = await result(room.persona.handle.debate.remote(room.team, problem, sample, replicas))
            self._answered = True
            if not self.teams[room.team].settings.score:
                return trace
            judge = await self.judges.acquire()
            try:
                return await result(judge.handle.score.remote(room.team, trace, replicas))
            finally:
                self.judges.release(judge)
        except Unreachable as error:
            self._rest_silent_server(room, error)
            raise
        finally:
            self.personas.release(room.persona)
            for key, member in room.replicas.items():
                self.engines[key].release(member, self._loads[room.team][key])

    def _rest_silent_server(self, room: Reservation, error: Unreachable) -> None:
        for key, member in room.replicas.items():
            urls = self._urls[key]
            silent = bool(urls) and error.url == urls[member.number]
            # A server that has answered before may be restarting. One that never has is a mistake.
            if silent and not self.engines[key].rest(member) and not self._answered:
                raise InputError(f"{error} Check the URL, and that the server is up.") from None


def _gpus(model: ModelSettings, gpu: bool) -> float:
    """`tensor_parallel` is taken at its word, so that a cluster with no GPU yet is asked for some."""
    if model.tensor_parallel > 1:
        return model.tensor_parallel
    return model.gpu_share if gpu or (model.engine == "vllm" and _is_gpu_build()) else 0


def _is_gpu_build() -> bool:
    from importlib.metadata import packages_distributions, version

    return not any("cpu" in f"{name}{version(name)}" for name in packages_distributions().get("vllm", []))


def _check_gpus(models: Sequence[ModelSettings], gpu: bool) -> None:
    needed = sum(_gpus(model, gpu) * model.replicas.min for model in models)
    if needed > (present := ray.cluster_resources().get("GPU", 0)) + 1e-6 and not cluster_can_grow():
        raise InputError(
            f"The models need {needed:g} GPUs and there are {present:g}: lower model.replicas, "
            "model.tensor_parallel or model.gpu_share, or serve a model behind model.url."
        )
