"""How hard to press a server: fewer requests at once when it pushes back, and more as it keeps up."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Throttle:
    def __init__(self, concurrency: int, per_minute: float | None = None) -> None:
        self.most = self.limit = float(concurrency)
        self._gap = 60 / per_minute if per_minute else 0
        self._active = 0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._next_start = self._lowered = self._newest_answered = 0.0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        ticket = asyncio.get_running_loop().create_future()
        self._queue.append(ticket)
        self._admit()
        try:
            await ticket
            while (wait := self._next_start - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self._next_start = time.monotonic() + self._gap
            yield
        finally:
            if not ticket.cancelled():
                self._active -= 1
            self._admit()

    def succeeded(self, sent_at: float) -> None:
        self.limit = min(self.most, self.limit + 1 / self.limit)
        self._newest_answered = max(self._newest_answered, sent_at)

    def was_overtaken(self, sent_at: float) -> bool:
        """Whether a request that was sent later than this has been answered."""
        return sent_at < self._newest_answered

    def pushed_back(self, sent_at: float, pause: float = 0) -> None:
        """Halve the limit, once for all the requests that were out together, and send nothing for `pause`."""
        now = time.monotonic()
        self._next_start = max(self._next_start, now + pause)
        if sent_at >= self._lowered:
            self._lowered, self.limit = now, max(1.0, min(self.limit, self._active) / 2)

    def _admit(self) -> None:
        while self._queue and self._active < int(self.limit):
            if not (ticket := self._queue.popleft()).cancelled():
                self._active += 1
                ticket.set_result(None)
