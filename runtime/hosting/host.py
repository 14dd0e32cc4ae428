"""The one way to keep models ready: a pool of loaded copies, or of servers, for each."""

import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from ...agents.debate.chat import Reply
from ...agents.errors import InputError
from ..budget.ledger import LedgerHandle
from ..budget.metering import metered, opened_account
from ..config import ModelSettings, PoolSettings
from ..engines.interface import Engine, OnText, Request, Unreachable
from ..engines.opening import credentials_for
from .hardware import Hardware
from .loading import assign_devices, on_devices, open_in_turn
from .outages import LONGEST_OUTAGE, PatientEngine, server_down, tell_of_outage
from .placement import Placement, at_their_least, place
from .pool import Member, Outcome, Pool, with_replays

if TYPE_CHECKING:
    from .actors import ModelActor

_FIRST_BATCH_ON_A_CPU = 12


class Clients:
    """Models by key, and one process's clients of their URLs. It is sent to actors with the API keys."""

    def __init__(self, models: Iterable[ModelSettings]) -> None:
        self.models: dict[str, ModelSettings] = {}
        for model in models:
            self.models.setdefault(model.key, model)
        self.credentials = {
            (key, url): credentials_for(m, url) for key, m in self.models.items() for url in m.url
        }
        self._open: dict[tuple[str, str], Engine] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": {}}

    def engine(self, key: str, handle: str | Engine) -> Engine:
        """The engine behind a member of a model's pool."""
        if not isinstance(handle, str):
            return handle
        if (key, handle) not in self._open:
            from ..engines.openai import OpenAIEngine

            engine = OpenAIEngine(self.models[key], handle, self.credentials[key, handle])
            self._open[key, handle] = PatientEngine(engine, handle, len(self.models[key].url) > 1)
        return self._open[key, handle]

    async def close(self) -> None:
        while self._open:
            await self._open.popitem()[1].close()


class Host:
    """Use it inside `async with`. With `hardware`, models load in Ray actors, and otherwise in this process.

    The models whose keys are in `steered` can be steered. `actor` is for work other than generating.
    Calls through `engines` are reserved in `ledger`.
    """

    def __init__(
        self,
        clients: Clients,
        hardware: Hardware | None = None,
        steered: Collection[str] = (),
        actor: "type[ModelActor] | None" = None,
        ledger: LedgerHandle | None = None,
    ) -> None:
        self.clients, self.hardware, self._steered, self._actor = clients, hardware, steered, actor
        self.ledger = ledger
        self.pools: dict[str, Pool] = {}
        self.engines: Mapping[str, Engine] = {key: _PooledEngine(self, key) for key in clients.models}
        self._silent_since: dict[str, float | None] = {}
        """For each model that has answered, since when none of its servers has."""

    async def __aenter__(self) -> Self:
        own = await self._placed([model for model in self.clients.models.values() if not model.url])
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.clients.close)
            pools = await self._own_pools(own, stack)
            pools |= {key: self._url_pool(model) for key, model in self.clients.models.items() if model.url}
            sizes = {model.key: own.hardware.gpus_for(model) for model in own.settings}
            for key, pool in pools.items():
                await stack.enter_async_context(pool)
                # Ray places actors in any order, and smaller ones could leave no room in one piece.
                if (size := sizes.get(key, 0)) >= 1 and any(0 < other < size for other in sizes.values()):
                    await pool.started()
            self.pools, self._stack = pools, stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def use(self, key: str, work: Callable[[Any], Awaitable[Outcome]]) -> Outcome:
        """Do some work on a member of a model's pool, and on another if that one is lost."""

        async def attempt() -> Outcome:
            member = await self.pools[key].acquire()
            try:
                outcome = await work(member.handle)
            except Unreachable as error:
                self.note_silence(key, member, error)
                raise
            finally:
                self.pools[key].release(member)
            self.note_answer(key)
            return outcome

        return await with_replays(attempt)

    def note_answer(self, key: str) -> None:
        self._silent_since[key] = None

    def note_silence(self, key: str, member: Member, error: Unreachable) -> None:
        """Send no more work to this member for a while, if it is the server that did not answer."""
        urls = self.clients.models[key].url
        if not urls or error.url != urls[member.number] or self.pools[key].cooldown(member):
            return
        # A server that has answered before may be restarting. One that never has is a mistake.
        if key not in self._silent_since:
            raise InputError(f"{error} Check the URL, and that the server is up.") from None
        since = self._silent_since[key] = self._silent_since[key] or time.monotonic()
        if time.monotonic() - since > LONGEST_OUTAGE:
            raise server_down(error) from None
        tell_of_outage(error)

    async def _placed(self, models: Sequence[ModelSettings]) -> Placement:
        if not models:
            return Placement([], Hardware(()))
        if not self.hardware:
            return place(models, Hardware.of_machine(), most_copies=1)
        # On a cluster, one model can start while its other copies wait. Several would starve each other.
        first = [models[0].varied(replicas=1)] if self.hardware.can_grow and len(models) == 1 else models
        return place(models, await self.hardware.ready_for(at_their_least(first)))

    async def _own_pools(self, placement: Placement, stack: AsyncExitStack) -> dict[str, Pool]:
        models, hardware = placement.settings, placement.hardware
        if self.hardware:
            copies = sum(model.replicas.min for model in models)
            return {model.key: self._actor_pool(model, hardware, copies) for model in models}
        pools, devices = {}, assign_devices(list(map(hardware.gpus_for, models)), hardware.gpus)
        for model, own in zip(models, devices, strict=True):
            with on_devices(own):
                engine = await open_in_turn(model, model.key in self._steered)
            stack.push_async_callback(engine.close)
            # The engine queues what it cannot batch.
            pools[model.key] = Pool(model.name, model.slots("vllm"), [engine])
        return pools

    def _url_pool(self, model: ModelSettings) -> Pool:
        # A rate holds only if one client makes all the requests, so on Ray that client is an actor.
        if not (self.hardware and model.requests_per_minute):
            return Pool(model.name, model.slots("openai"), model.url)
        from .actor_pool import ActorPool
        from .actors import EngineActor, RemoteActor, spawn

        def client(number: int) -> RemoteActor:
            url = model.url[number]
            credentials = self.clients.credentials[model.key, url]
            return spawn(EngineActor, model.varied(url=url), False, credentials, len(model.url) > 1)

        return ActorPool(model.name, model.slots("openai"), PoolSettings(min=len(model.url)), client)

    def _actor_pool(self, model: ModelSettings, hardware: Hardware, copies: int) -> Pool:
        from .actor_pool import ActorPool
        from .actors import EngineActor, spawn

        kind, resources = model.engine_kind(gpu=hardware.gpus > 0), hardware.resources(model, copies)
        arguments = self._actor or EngineActor, model.varied(engine=kind), model.key in self._steered
        pool = ActorPool(
            model.name, model.slots(kind), model.replicas, lambda _: spawn(*arguments, **resources)
        )
        # On a CPU a full batch takes minutes, and a newcomer should see a debate sooner.
        if not resources["num_gpus"]:
            pool.first_capacity = min(pool.capacity, _FIRST_BATCH_ON_A_CPU)
        return pool


@dataclass(frozen=True)
class _PooledEngine:
    """Sends each request to whichever member of a model's pool has the most room."""

    host: Host
    key: str

    async def generate(self, request: Request, on_text: OnText | None = None) -> Reply:
        clients = self.host.clients

        async def ask(handle: str | Engine) -> Reply:
            async with opened_account(self.host.ledger) as account:
                engine = metered(clients.engine(self.key, handle), clients.models[self.key], account)
                return await engine.generate(request, on_text)

        return await self.host.use(self.key, ask)

    async def close(self) -> None:
        pass
