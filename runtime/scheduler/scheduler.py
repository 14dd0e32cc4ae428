"""Working through generation jobs on Ray: many debates in flight, each saved soon after it ends."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from ray.util.metrics import Counter, Gauge

from ...agents.debate.trace import Trace
from ...agents.errors import InputError, MootError, RequestError
from ...agents.problem import Problem
from ..blocking import first_error
from ..hosting.hardware import Hardware
from ..hosting.pool import with_replays
from ..progress import Progress, console
from ..store.shards import Shards
from .job import GenerationJob
from .workers import Reservation, WorkerPools

_SAVE_EVERY = 2.0
_MOST_UNSAVED = 20_000
_FAILURES_IN_A_ROW = 100


class Scheduler:
    """`_feed` starts a debate when the pools have room, `_hold` sees it through, and `_save` drains them."""

    def __init__(
        self, jobs: Sequence[GenerationJob], progress: Progress, on_trace: Callable[[Trace], None]
    ) -> None:
        self.jobs, self.progress, self.on_trace = jobs, progress, on_trace
        self.workers = WorkerPools([job.team for job in jobs], Hardware.of_cluster())
        self._in_flight = self._failures_in_a_row = 0
        self._ended = asyncio.Event()
        self._debates = Counter("moot_debates", "Debates, by how they ended.", ("outcome",))
        self._tokens = Counter("moot_tokens", "Tokens in saved debates, in and out.")
        self._actors = Gauge("moot_pool_members", "Ready members of each pool.", ("pool",))
        self._flying = Gauge("moot_debates_in_flight", "Debates under way.")

    async def run(self) -> None:
        stopping = asyncio.Event()
        async with self.workers:
            saver = asyncio.create_task(self._save(stopping))
            try:
                async with asyncio.TaskGroup() as group:
                    reporter = group.create_task(self._report(saver))
                    await self._feed(group)
                    while self._in_flight:
                        await self._next_ending()
                    reporter.cancel()
            except BaseExceptionGroup as errors:
                raise first_error(errors) from None
            finally:
                stopping.set()
                await saver
                self._show()

    async def _feed(self, group: asyncio.TaskGroup) -> None:
        for team, job in enumerate(self.jobs):
            for problem, sample in job.pending():
                while not self._may_start(job):
                    if not self._in_flight and not any(each.unsaved for each in self.jobs):
                        console.print(
                            "The budget is spent: raise debate.max_tokens or debate.max_cost to go on."
                        )
                        return
                    await self._next_ending()
                reserved = await self.workers.reserve(team)
                self._in_flight += 1
                group.create_task(self._hold(job, problem, sample, reserved))

    async def _next_ending(self) -> None:
        self._ended.clear()
        await self._ended.wait()

    def _may_start(self, job: GenerationJob) -> bool:
        """Whether storage keeps up, and the budget covers one more debate of the usual size."""
        budget, totals = job.team.scheduling, [each.totals for each in self.jobs]
        if len(job.unsaved) > _MOST_UNSAVED:
            return False
        if budget.max_tokens is None and budget.max_cost is None:
            return True
        if not job.totals.debates:
            return not self._in_flight
        ahead = (self._in_flight + 1) / job.totals.debates
        tokens = sum(each.tokens for each in totals) + ahead * job.totals.tokens
        cost = sum(each.cost for each in totals) + ahead * job.totals.cost
        return tokens <= (budget.max_tokens or tokens) and cost <= (budget.max_cost or cost)

    async def _hold(self, job: GenerationJob, problem: Problem, sample: int, reserved: Reservation) -> None:
        unused = [reserved]

        async def attempt() -> Trace:
            if not unused:
                self._debates.inc(tags={"outcome": "replayed"})
                unused.append(await self.workers.reserve(reserved.team))
            return await self.workers.debate(unused.pop(), problem, sample)

        try:
            trace = await with_replays(attempt)
        except InputError:
            raise
        except Exception as error:
            self._fail(job, problem, sample, error)
        else:
            self._failures_in_a_row = 0
            job.add(trace.to_record())
            self.on_trace(trace)
        finally:
            self._in_flight -= 1
            self._ended.set()

    def _fail(self, job: GenerationJob, problem: Problem, sample: int, error: Exception) -> None:
        lasting = isinstance(error, RequestError)
        job.fail(problem, sample, error, lasting)
        self._debates.inc(tags={"outcome": "failed"})
        # Some problems always fail, and after a resume they all come first, so they must not stop the run.
        if not (lasting and job.totals.debates):
            self._failures_in_a_row += 1
        if self._failures_in_a_row == _FAILURES_IN_A_ROW:
            raise MootError(f"{_FAILURES_IN_A_ROW} debates failed in a row: {job.failures[-1]['error']}")

    async def _save(self, stopping: asyncio.Event) -> None:
        """Never cancelled, so that an interrupt cannot come between taking records and writing them."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _SAVE_EVERY)
            last = stopping.is_set()
            for job in self.jobs:
                records, job.unsaved = job.unsaved, []
                if records:
                    await asyncio.to_thread(Shards(job.stage).add, records)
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
            for pool in self.workers.pools:
                if pool.failure:
                    raise pool.failure
                self._actors.set(sum(member.ready for member in pool.members), {"pool": pool.name})
            await asyncio.sleep(0.25)
        saver.result()  # Nothing can be saved, so nothing more should be spent.

    def _show(self) -> None:
        totals = [job.totals for job in self.jobs]
        failed = sum(len(job.failures) for job in self.jobs)
        note = f"{sum(each.tokens for each in totals):,} tokens" + (f", {failed} failed" if failed else "")
        self.progress.update(sum(each.debates for each in totals), note)
