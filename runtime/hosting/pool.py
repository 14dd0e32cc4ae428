"""Pools of engines, servers or actors that lend their capacity, and trying again when a member is lost."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from ..engines.interface import EngineLost, Unreachable

Outcome = TypeVar("Outcome")
ATTEMPTS = 6
_COOLDOWN_SECONDS = 20.0


async def with_replays(attempt: Callable[[], Awaitable[Outcome]]) -> Outcome:
    """Do some work, and do it again whenever what it ran on is lost. Meanwhile its pool replaces that."""
    losses = 0
    while True:
        try:
            return await attempt()
        except Unreachable:
            pass  # `Host.note_silence` decides how long servers are waited for.
        except EngineLost:
            if (losses := losses + 1) == ATTEMPTS:
                raise
        await asyncio.sleep(0.25 * max(1, losses))  # Time for the pool to notice who died.


@dataclass(eq=False)
class Member:
    handle: Any
    """An engine, a URL or an actor."""
    number: int
    """The lowest that no other living member has."""
    ready: bool = False
    load: int = 0
    retiring: bool = False
    cooling_until: float = 0


class Pool:
    """A fixed set of members, each of which takes up to `capacity` of load. Use it inside `async with`."""

    def __init__(self, name: str, capacity: int, handles: Sequence[Any] = ()) -> None:
        self.name, self.capacity = name, capacity
        self.members = [Member(handle, number, ready=True) for number, handle in enumerate(handles)]
        self.first_capacity = capacity
        """The capacity until the first load is given back."""
        self.failure: BaseException | None = None
        """Why the pool can have no members, which whoever waits for one is told."""
        self._changed = asyncio.Event()
        self._waited_at = 0.0

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_: object) -> None:
        pass

    async def started(self) -> None:
        """Wait until the first members are all ready, or the pool has failed."""

    async def acquire(self, load: int = 1) -> Member:
        """Wait for room, and take it on the member that has the most."""
        while not self.failure:
            now = time.monotonic()
            usable = [m for m in self.members if m.ready and not m.retiring and m.cooling_until < now]
            member = min(usable, key=lambda m: m.load, default=None)
            if member and (not member.load or member.load + load <= self.first_capacity):
                member.load += load
                return member
            if member:
                self._waited_at = now
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._changed.wait()
        raise self.failure

    def release(self, member: Member, load: int = 1) -> None:
        member.load -= load
        self.first_capacity = self.capacity
        self._changed.set()

    def cooldown(self, member: Member) -> bool:
        """Leave a server that does not answer alone for a while. Returns whether any other is left."""
        member.cooling_until = time.monotonic() + _COOLDOWN_SECONDS
        return any(other.cooling_until < time.monotonic() for other in self.members)
