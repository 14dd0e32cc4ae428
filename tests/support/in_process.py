"""The scheduler with its actors in this process, for tests in which Ray is not the point."""

import asyncio
import pickle
from contextlib import contextmanager, nullcontext

from moot.runtime.blocking import wait_for
from moot.runtime.budget.ledger import Ledger
from moot.runtime.hosting import ledger
from moot.runtime.hosting.hardware import Hardware
from moot.runtime.scheduler import scheduler, steps, workers


class LocalActor:
    def __init__(self, actor, teams, clients, **_options):
        self.actor = actor(teams, pickle.loads(pickle.dumps(clients)))

    async def call(self, method, *arguments):
        return await getattr(self.actor, method)(*arguments)

    async def close(self):
        await self.actor.close()

    def kill(self):
        pass


@contextmanager
def local_ledger(budget, run):
    own = budget and Ledger(budget, run)
    try:
        yield own
    finally:
        if own:
            wait_for(own.close())


def without_ray(monkeypatch):
    """Pauses are also a hundred times shorter, so that retries take no time."""
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds, *rest: sleep(seconds / 100, *rest))
    monkeypatch.setattr(workers, "spawn", LocalActor)
    monkeypatch.setattr(ledger, "shared_ledger", local_ledger)
    monkeypatch.setattr(steps, "ray_session", nullcontext)
    monkeypatch.setattr(scheduler, "_SAVE_EVERY", 0.05)
    monkeypatch.setattr(Hardware, "of_cluster", lambda: Hardware((2,)))
