"""Things that the user should be told at once, though they may be found out in an actor."""

import asyncio
import time
from math import inf
from weakref import WeakSet

from .progress import console

_REPEAT_AFTER = 60.0
_said_at: dict[str, float] = {}
_queues = WeakSet[asyncio.Queue[str]]()


def notify(notice: str) -> None:
    """Print it, unless that was done in the last minute: many requests and actors find out the same."""
    now = time.monotonic()
    if now - _said_at.get(notice, -inf) > _REPEAT_AFTER:
        _said_at[notice] = now
        console.print(notice)
        for queue in _queues:
            queue.put_nowait(notice)


def later_notices() -> asyncio.Queue[str]:
    """For an actor, whose own output nobody sees, to pass on to the driver."""
    _queues.add(queue := asyncio.Queue[str]())
    return queue
