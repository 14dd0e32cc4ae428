"""Pools of actors or URLs that lend their capacity to debates, and grow and shrink with the backlog."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from ...agents.errors import MootError, last_line
from ..config import PoolSettings
from ..progress import console
from ..shortages import LESS_MEMORY, shortage
from .actors import result

GROW_AFTER = 2.0
SHRINK_AFTER = 30.0
_REST = 20.0


@dataclass(eq=False)
class Member:
    handle: Any
    number: int
    """The lowest that no other living member has."""
    ready: bool = False
    load: int = 0
    retiring: bool = False
    resting_until: float = 0


class Pool:
    """A fixed set of members, each of which takes up to `capacity` of load."""

    def __init__(self, name: str, capacity: int, handles: Sequence[Any] = ()) -> None:
        self.name, self.capacity = name, capacity
        self.members = [Member(handle, number, ready=True) for number, handle in enumerate(handles)]
        self.opening = capacity
        """The capacity until the first load is given back."""
        self._changed = asyncio.Event()
        self._waited_at = 0.0

    async def acquire(self, load: int = 1) -> Member:
        """Wait for room, and take it on the member that has the most."""
        while True:
            now = time.monotonic()
            usable = [m for m in self.members if m.ready and not m.retiring and m.resting_until < now]
            member = min(usable, key=lambda m: m.load, default=None)
            if member and (not member.load or member.load + load <= self.opening):
                member.load += load
                return member
            if member:
                self._waited_at = now
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._changed.wait()

    def release(self, member: Member, load: int = 1) -> None:
        member.load -= load
        self.opening = self.capacity
        self._changed.set()

    def rest(self, member: Member) -> bool:
        """Leave a server that does not answer alone for a while. Returns whether any other is left."""
        member.resting_until = time.monotonic() + _REST
        return any(other.resting_until < time.monotonic() for other in self.members)

    async def autoscale(self) -> None:
        """Runs for as long as the pool is in use."""


class ActorPool(Pool):
    """An actor that cannot be placed stays pending, which is what makes Ray's autoscaler add a node."""

    def __init__(self, name: str, capacity: int, bounds: PoolSettings, spawn: Callable[[int], Any]) -> None:
        """`spawn` gets the new member's number."""
        super().__init__(name, capacity)
        self.bounds, self.size, self._spawn = bounds, bounds.min, spawn
        self._failed_starts = 0

    async def autoscale(self) -> None:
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
        finally:
            await asyncio.gather(*map(self._stop, self.members))

    def _add(self) -> Member:
        number = min(set(range(len(self.members) + 1)) - {member.number for member in self.members})
        member = Member(self._spawn(number), number)
        self.members.append(member)
        return member

    async def _watch(self, member: Member) -> None:
        try:
            await result(member.handle.start.remote())
            member.ready, self._failed_starts = True, 0
            self._changed.set()
            await member.handle.outlive.remote()
        except RayError as error:
            self._failed_starts += not (member.ready or member.retiring)
            if self._failed_starts == 3:
                raise shortage(error) or self._failure_to_start(error) from None
        ray.kill(member.handle)
        self.members.remove(member)

    def _failure_to_start(self, error: RayError) -> MootError:
        # Ray cannot tell the system's kill for want of memory from any other sudden end.
        sudden = "SYSTEM_ERROR" in str(error)
        cause = f", likely for want of memory: {LESS_MEMORY}" if sudden else f": {last_line(error):.300}"
        return MootError(f"{self.name} died three times while starting{cause}.")

    async def _retire(self) -> None:
        staying = sorted(self.members, key=lambda m: (m.retiring, not m.ready, -m.load))
        for rank, member in enumerate(staying):
            member.retiring = rank >= self.size
            if member.retiring and not member.load:
                await self._stop(member)

    async def _stop(self, member: Member) -> None:
        if member.ready:
            member.ready = False
            with suppress(RayError, TimeoutError):
                await asyncio.wait_for(member.handle.close.remote(), 10)
        ray.kill(member.handle)
