"""A team's judges as a service that any process can ask, such as a training worker."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass

from ...agents.debate.trace import Trace, Turn
from ...agents.errors import InputError, MootError
from ...agents.problem import Problem
from ..blocking import wait_for
from ..budget.prices import check_prices
from ..budget.spending import BudgetSpent, budget_of
from ..engines.interface import EngineLost
from ..store.folder import Folder
from ..teams.spec import TeamSpec
from .actors import Actor, RemoteActor, spawn
from .hardware import Hardware
from .host import Clients, Host
from .ledger import shared_ledger
from .outages import ServerDown
from .pool import with_replays


class JudgeService(Actor):
    """Owns the judges' pools. Ray starts it again if it dies, so it opens them on any first call."""

    def __init__(
        self, team: TeamSpec, clients: Clients, hardware: Hardware, ledger: RemoteActor | None
    ) -> None:
        self.team, self.host = team, Host(clients, hardware, ledger=ledger)
        self._opened, self._opening = AsyncExitStack(), asyncio.Lock()

    async def start(self) -> None:
        async with self._opening:
            if not self.host.pools:
                await self._opened.enter_async_context(self.host)
                for pool in self.host.pools.values():  # A judge that cannot load must show now.
                    pool.release(await pool.acquire())

    async def score(self, problem: Problem, reply: str) -> float | None:
        await self.start()
        trace = Trace(problem, (Turn(1, "", "", reply, None, persona=""),), None, None)
        try:
            return (await self.team.score(trace, self.host.engines)).score
        except (InputError, BudgetSpent, ServerDown):
            raise
        except MootError:
            return None

    async def close(self) -> None:
        await self._opened.aclose()


@dataclass(frozen=True)
class JudgeClient:
    service: RemoteActor

    async def score(self, problem: Problem, reply: str) -> float | None:
        """The judges' mean score from 0 to 1, or None if the judgement failed."""
        try:
            return await with_replays(lambda: self.service.call("score", problem, reply))
        except EngineLost:
            raise MootError("Ray lost the judges: run the command again to resume.") from None


@contextmanager
def judge_service(team: TeamSpec, hardware: Hardware, run: Folder | None = None) -> Iterator[JudgeClient]:
    """Call it inside a Ray session. It keeps to the team's budget, of which `run` may have spent some."""
    judges = team.one_round(scored=True, anonymity="off", reveal=())
    clients = Clients(seat.model for seat in judges.speakers)
    check_prices(judges.speakers, team)
    with shared_ledger(budget_of(team.scheduling), run) as ledger:
        service = spawn(JudgeService, judges, clients, hardware, ledger, max_restarts=-1, max_task_retries=1)
        try:
            wait_for(service.call("start"))
            yield JudgeClient(service)
        finally:
            wait_for(service.close())
            service.kill()
