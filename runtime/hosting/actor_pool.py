"""A pool of actors that replaces those that die, and grows and shrinks with the backlog."""

import asyncio
import time
from collections.abc import Callable

from ...agents.errors import MootError, last_line
from ..blocking import first_error
from ..config import PoolSettings
from ..engines.interface import EngineLost
from ..notices import notify
from ..progress import console
from ..shortages import LESS_MEMORY, shortage
from .actors import RemoteActor
from .pool import Member, Pool

GROW_AFTER = 2.0
SHRINK_AFTER = 30.0


class ActorPool(Pool):
    """An actor that cannot be placed stays pending, which is what makes Ray's autoscaler add a node."""

    def __init__(
        self, name: str, capacity: int, bounds: PoolSettings, spawn: Callable[[int], RemoteActor]
    ) -> None:
        """`spawn` gets the new member's number."""
        super().__init__(name, capacity)
        self.bounds, self.size, self._spawn = bounds, bounds.min, spawn
        self._failed_starts = 0

    async def __aenter__(self) -> None:
        self._autoscaler = asyncio.create_task(self._autoscale())

    async def __aexit__(self, *_: object) -> None:
        self._autoscaler.cancel()
        await asyncio.wait([self._autoscaler])
        await asyncio.gather(*map(self._stop, self.members))

    async def started(self) -> None:
        while not self.failure and sum(member.ready for member in self.members) < self.bounds.min:
            await asyncio.sleep(0.25)

    async def _autoscale(self) -> None:
        calm_at = busy_at = placed_at = time.monotonic()
        try:
            async with asyncio.TaskGroup() as watchers:
                while True:
                    while len(self.members) < self.size:
                        watchers.create_task(self._watch(self._add()))
                    await asyncio.sleep(0.25)
                    now, load = time.monotonic(), sum(member.load for member in self.members)
                    backlog = now - self._waited_at < 1
                    if not backlog or not all(member.ready for member in self.members):
                        calm_at = now
                    if backlog or load > (self.size - 1) * self.capacity:
                        busy_at = now
                    if now - calm_at > GROW_AFTER:
                        self.size, calm_at = min(self.bounds.max, self.size * 2), now
                    elif now - busy_at > SHRINK_AFTER:
                        self.size, busy_at = max(self.bounds.min, -(-load // self.capacity)), now
                    await self._retire()
                    if any(member.ready for member in self.members):
                        placed_at = now
                    elif now - placed_at > 120:
                        placed_at = now
                        console.print(
                            f"Still waiting for {self.name} to load, or for a node with room for it."
                        )
        except Exception as errors:
            self.failure = first_error(errors)

    def _add(self) -> Member:
        number = min(set(range(len(self.members) + 1)) - {member.number for member in self.members})
        member = Member(self._spawn(number), number)
        self.members.append(member)
        return member

    async def _watch(self, member: Member) -> None:
        try:
            await member.handle.call("start")
            member.ready, self._failed_starts = True, 0
            self._changed.set()
            while True:
                notify(await member.handle.call("next_notice"))
        except EngineLost as lost:
            if not (member.ready or member.retiring):
                self._failed_starts += 1
            if self._failed_starts == 3:
                raise self._failure_to_start(str(lost.__cause__)) from None
        member.handle.kill()
        self.members.remove(member)

    def _failure_to_start(self, report: str) -> MootError:
        # Ray cannot tell the system's kill for want of memory from any other sudden end.
        sudden = "SYSTEM_ERROR" in report
        cause = f", likely for want of memory: {LESS_MEMORY}" if sudden else f": {last_line(report):.300}"
        return shortage(report) or MootError(f"{self.name} died three times while starting{cause}.")

    async def _retire(self) -> None:
        staying = sorted(self.members, key=lambda m: (m.retiring, not m.ready, -m.load))
        for rank, member in enumerate(staying):
            member.retiring = rank >= self.size
            if member.retiring and not member.load:
                await self._stop(member)

    async def _stop(self, member: Member) -> None:
        if member.ready:
            member.ready = False
            await member.handle.close()
        member.handle.kill()
