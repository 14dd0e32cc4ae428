"""The judgements that a scored team's saved debates still lack."""

import asyncio
import time
from collections.abc import Callable, Iterator

from ...agents.debate.trace import Trace
from ...agents.wording import counted
from ..store.shards import Shards

_REPLACE_EVERY = 60.0


class MissingJudgements:
    def __init__(self, shards: Shards, count: int, may_ask: Callable[[], bool]) -> None:
        self.count, self._shards, self._may_ask = count, shards, may_ask
        self.reason: str | None = None
        """Why the last one that this command asked for is missing, unless the budget stopped it."""
        self._unsaved: list[Trace] = []
        self._saved_at = time.monotonic()

    @property
    def are_askable(self) -> bool:
        return self.count > 0 and self._may_ask()

    def traces(self) -> Iterator[Trace]:
        """The debates to judge again."""
        return self._shards.unscored() if self.are_askable else iter(())

    def add(self, judged: Trace) -> None:
        """One that still has no score is saved too, for the turns that were paid for."""
        self._unsaved.append(judged)
        if judged.score is not None:
            self.count -= 1

    async def save(self, now: bool) -> None:
        """This rewrites shards, so it is done seldom unless it must be done `now`."""
        if self._unsaved and (now or time.monotonic() - self._saved_at > _REPLACE_EVERY):
            traces, self._unsaved = self._unsaved, []
            await asyncio.to_thread(self._shards.replace, traces)
            self._saved_at = time.monotonic()

    def describe(self, label: str) -> str:
        missing = f"{label} lacks {counted(self.count, 'judgement')}."
        if self.reason:
            missing += f" {self.reason}."
        if self.are_askable:
            return f"{missing} Run again to ask the judges alone."
        return f"{missing} A new --out with --from asks the judges again."
