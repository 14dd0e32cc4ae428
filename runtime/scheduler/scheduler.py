"""Working through dockets on Ray: many debates in flight, each saved soon after it ends."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ray.exceptions import RayError
from ray.util.metrics import Counter, Gauge

from ...agents.debate.trace import Trace
from ...agents.errors import InputError, MootError
from ...agents.problem import Problem
from ..engines.interface import EngineLost, RequestError
from ..progress import Progress, console
from ..store.shards import Shards
from .job import GenerationJob
from .workers import Reservation, WorkerPools

_SAVE_EVERY = 2.0
_MOST_UNSAVED = 20_000
_ATTEMPTS = 6
_FAILURES_IN_A_ROW = 100


@dataclass
class _Case:
    docket: int
    problem: Problem
    sample: int
    attempts: int = 0


class Scheduler:
    """`_feed` starts a debate when the crew has room, `_hold` sees it through, and `_save` drains them."""

    def __init__(
        self, dockets: Sequence[GenerationJob], progress: Progress, on_trace: Callable[[Trace], None]
    ) -> None:
        self.dockets, self.progress, self.on_trace = dockets, progress, on_trace
        self.crew = WorkerPools([docket.team for docket in dockets])
        self._again: deque[_Case] = deque()
        self._in_flight = self._failures_in_a_row = 0
        self._ended = asyncio.Event()
        self._debates = Counter("moot_debates", "Debates, by how they ended.", ("outcome",))
        self._tokens = Counter("moot_tokens", "Tokens in saved debates, in and out.")
        self._actors = Gauge("moot_pool_members", "Ready members of each pool.", ("pool",))
        self._flying = Gauge("moot_debates_in_flight", "Debates under way.")

    async def run(self) -> None:
        stopping = asyncio.Event()
        saver = asyncio.create_task(self._save(stopping))
        try:
            async with asyncio.TaskGroup() as group:
                chores = [group.create_task(pool.autoscale()) for pool in self.crew.pools]
                chores.append(group.create_task(self._report(saver)))
                await self._feed(group)
                for chore in chores:
                    chore.cancel()
        except BaseExceptionGroup as errors:
            raise _first(errors) from None
        finally:
            stopping.set()
            await saver
            self._show()

    def _cases(self) -> Iterator[_Case]:
        for index, docket in enumerate(self.dockets):
            for problem, sample in docket.pending():
                yield _Case(index, problem, sample)

    async def _feed(self, group: asyncio.TaskGroup) -> None:
        fresh = self._cases()
        while True:
            case = self._again.popleft() if self._again else next(fresh, None)
            while case and not self._may_start(self.dockets[case.docket]):
                if not self._in_flight and not any(docket.unsaved for docket in self.dockets):
                    console.print("The budget is spent: raise debate.max_tokens or debate.max_cost to go on.")
                    return
                await self._next_ending()
            if case:
                room = await self.crew.reserve(case.docket)
                self._in_flight += 1
                group.create_task(self._hold(case, room))
            elif self._in_flight:
                await self._next_ending()
            else:
                return

    async def _next_ending(self) -> None:
        self._ended.clear()
        await self._ended.wait()

    def _may_start(self, docket: GenerationJob) -> bool:
        """Whether storage keeps up, and the budget covers one more debate of the usual size."""
        settings, tallies = docket.team.settings, [each.tally for each in self.dockets]
        if len(docket.unsaved) > _MOST_UNSAVED:
            return False
        if settings.max_tokens is None and settings.max_cost is None:
            return True
        if not docket.tally.debates:
            return not self._in_flight
        ahead = (self._in_flight + 1) / docket.tally.debates
        tokens = sum(tally.tokens for tally in tallies) + ahead * docket.tally.tokens
        cost = sum(tally.cost for tally in tallies) + ahead * docket.tally.cost
        return tokens <= (settings.max_tokens or tokens) and cost <= (settings.max_cost or cost)

    async def _hold(self, case: _Case, room: Reservation) -> None:
        docket = self.dockets[case.docket]
        try:
            trace = await self.crew.debate(room, case.problem, case.sample)
        except InputError:
            raise
        except Exception as error:
            case.attempts += 1
            if isinstance(error, RayError | EngineLost) and case.attempts < _ATTEMPTS:
                self._debates.inc(tags={"outcome": "replayed"})
                await asyncio.sleep(0.25 * case.attempts)  # Time for the pool to notice who died.
                self._again.append(case)
            else:
                self._fail(docket, case, error)
        else:
            self._failures_in_a_row = 0
            docket.add(trace.to_record())
            self.on_trace(trace)
        finally:
            self._in_flight -= 1
            self._ended.set()

    def _fail(self, docket: GenerationJob, case: _Case, error: Exception) -> None:
        lasting = isinstance(error, RequestError)
        docket.fail(case.problem, case.sample, error, lasting)
        self._debates.inc(tags={"outcome": "failed"})
        # Some problems always fail, and after a resume they all come first, so they must not stop the run.
        self._failures_in_a_row += not (lasting and docket.tally.debates)
        if self._failures_in_a_row == _FAILURES_IN_A_ROW:
            raise MootError(f"{_FAILURES_IN_A_ROW} debates failed in a row: {docket.failures[-1]['error']}")

    async def _save(self, stopping: asyncio.Event) -> None:
        """Never cancelled, so that an interrupt cannot come between taking records and writing them."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _SAVE_EVERY)
            last = stopping.is_set()
            for docket in self.dockets:
                records, docket.unsaved = docket.unsaved, []
                if records:
                    await asyncio.to_thread(Shards(docket.stage).add, records)
                    self._debates.inc(len(records), {"outcome": "saved"})
                    turns = (turn for record in records for turn in record["turns"])
                    if tokens := sum(turn["prompt_tokens"] + turn["completion_tokens"] for turn in turns):
                        self._tokens.inc(tokens)
            self._ended.set()
            if last:
                return

    async def _report(self, saver: asyncio.Task[None]) -> None:
        while not saver.done():
            self._show()
            self._flying.set(self._in_flight)
            for pool in self.crew.pools:
                self._actors.set(sum(member.ready for member in pool.members), {"pool": pool.name})
            await asyncio.sleep(0.25)
        saver.result()  # Nothing can be saved, so nothing more should be spent.

    def _show(self) -> None:
        tallies = [docket.tally for docket in self.dockets]
        failed = sum(len(docket.failures) for docket in self.dockets)
        note = f"{sum(tally.tokens for tally in tallies):,} tokens" + (f", {failed} failed" if failed else "")
        self.progress.update(sum(tally.debates for tally in tallies), note)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
