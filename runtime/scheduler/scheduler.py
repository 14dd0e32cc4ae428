"""Working through generation jobs on Ray: many debates in flight, each saved soon after it ends."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from ray.util.metrics import Counter, Gauge

from ...agents.debate.trace import Trace
from ...agents.errors import ContextOverflow, InputError, MootError, RequestError
from ...agents.problem import Problem
from ..blocking import first_error
from ..budget.ledger import LedgerHandle
from ..budget.pacing import Pacing
from ..budget.spending import BudgetSpent, Spending, budget_of, read_spent, write_spent
from ..engines.interface import EngineLost, Flagged
from ..hosting.hardware import Hardware
from ..hosting.outages import ServerDown
from ..hosting.pool import with_replays
from ..progress import Progress
from . import probation
from .empty_turns import ENOUGH_TURNS
from .job import GenerationJob, reason_for
from .probation import Probation
from .workers import Reservation, WorkerPools

_SAVE_EVERY = 2.0
_MOST_UNSAVED = 20_000
_FAILURES_IN_A_ROW = 100
_OF_ONE_PROBLEM = (ContextOverflow, Flagged)
"""Failures that say nothing about the seat that met them."""


@dataclass
class _Debate:
    """One to hold, and to judge if its team is scored. One that is `saved` has only to be judged."""

    problem: Problem
    sample: int
    saved: Trace | None = None
    trace: Trace | None = None
    """As far as it has got, so that a lost judge does not cost the debate."""


class Scheduler:
    """`_feed` starts a debate when the pools have room, `_hold` sees it through, and `_save` drains them."""

    def __init__(
        self,
        jobs: Sequence[GenerationJob],
        progress: Progress,
        on_trace: Callable[[Trace], None],
        ledger: LedgerHandle | None,
    ) -> None:
        self.jobs, self.progress, self.on_trace = jobs, progress, on_trace
        self.workers = WorkerPools([job.team for job in jobs], Hardware.of_cluster(), ledger)
        budget = budget_of(jobs[0].team.scheduling)
        self._pacing = Pacing(budget, ledger) if budget and ledger else None
        self._probation = Probation(jobs)
        self._in_flight = self._failures_in_a_row = 0
        self._has_worked = any(job.totals.debates for job in jobs)
        self._spent_elsewhere = read_spent(jobs[0].run) - self._spent_here()
        self._changed = asyncio.Event()
        self._debates = Counter("moot_debates", "Debates, by how they ended.", ("outcome",))
        self._tokens = Counter("moot_tokens", "Tokens in saved debates, in and out.")
        self._actors = Gauge("moot_pool_members", "Ready members of each pool.", ("pool",))
        self._flying = Gauge("moot_debates_in_flight", "Debates under way.")

    async def run(self) -> None:
        reached = self.jobs[0].run.models_reached
        for key in reached:
            self.workers.host.note_answer(key)
        async with self.workers:
            await self._work_through(lambda job: chain(_to_judge(job), _to_hold(job)))
            if any(job.unjudged.are_askable for job in self.jobs):
                await self._work_through(_to_judge)
        reached |= {seat.model.key for job in self.jobs if job.totals.debates for seat in job.team.speakers}

    async def _work_through(self, debates: Callable[[GenerationJob], Iterable[_Debate]]) -> None:
        stopping = asyncio.Event()
        saver = asyncio.create_task(self._save(stopping))
        try:
            async with asyncio.TaskGroup() as group:
                watchers = [group.create_task(self._report(saver))]
                for team, job in enumerate(self.jobs):
                    if self._probation.needs_one_reply(job):
                        watchers.append(group.create_task(self._end_probation_on_words(team)))
                    await self._feed(team, debates(job), group)
                while self._in_flight:
                    await self._next_change()
                for watcher in watchers:
                    watcher.cancel()
        except BaseExceptionGroup as errors:
            raise first_error(errors) from None
        finally:
            stopping.set()
            await saver
            self._show()

    async def _feed(self, team: int, debates: Iterable[_Debate], group: asyncio.TaskGroup) -> None:
        job = self.jobs[team]
        for debate in debates:
            while not await self._may_start(job, debate, under_way := self._in_flight):
                if not under_way and len(job.unsaved) <= _MOST_UNSAVED:
                    job.out_of_budget = True
                    return
                if under_way == self._in_flight:
                    await self._next_change()
            reserved = await self.workers.reserve(team)
            self._in_flight += 1
            group.create_task(self._hold(job, debate, reserved))

    async def _end_probation_on_words(self, team: int) -> None:
        with suppress(EngineLost):  # The first debate's end will do as well.
            await self.workers.first_words(team)
            self._probation.end(self.jobs[team])
            self._changed.set()

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _may_start(self, job: GenerationJob, debate: _Debate, under_way: int) -> bool:
        """Whether storage keeps up, the team has shown that it works, and the budget covers one more."""
        if len(job.unsaved) > _MOST_UNSAVED or self._probation.holds_back(job, under_way):
            return False
        if not (pacing := self._pacing):
            return True
        usual = Spending() if debate.saved else job.spent * (1 / max(1, job.totals.debates))
        return await with_replays(lambda: pacing.allows(job.team, debate.problem, under_way, usual))

    async def _hold(self, job: GenerationJob, debate: _Debate, reserved: Reservation) -> None:
        unused, error = [reserved], None

        async def attempt() -> None:
            if not unused:
                self._debates.inc(tags={"outcome": "replayed"})
                unused.append(await self.workers.reserve(reserved.team))
            async with self.workers.holding(held := unused.pop()):
                debate.trace = debate.trace or await self.workers.debate(held, debate.problem, debate.sample)
                if job.team.scored:
                    debate.trace = await self.workers.score(held, debate.trace)

        try:
            await with_replays(attempt)
        except InputError:
            raise  # Nothing is kept, so that mending the setting does not conflict with saved debates.
        except Exception as failure:
            error = failure
        finally:
            self._in_flight -= 1
            self._changed.set()
        self._probation.note_debate(job, debate.trace.turns if debate.trace else ())
        if debate.trace:
            self._keep(job, debate.trace, debate.saved)
        if error:
            self._fail(job, debate, error)
        else:
            self._failures_in_a_row, self._has_worked = 0, True
            if job.team.scored and debate.trace and debate.trace.score is None:
                job.unjudged.reason = "The judge gave no usable score"

    def _keep(self, job: GenerationJob, trace: Trace, saved: Trace | None) -> None:
        before = job.spent if self._pacing else None
        if saved is None:
            job.add(trace)
            self.on_trace(trace)
        elif trace != saved:
            job.add_judgement(saved, trace)
        if self._pacing and before:
            self._pacing.note_debate(job.spent - before)
        job.check_empty_turns(ENOUGH_TURNS)

    def _fail(self, job: GenerationJob, debate: _Debate, error: Exception) -> None:
        if isinstance(error, ServerDown):
            raise error
        if isinstance(error, BudgetSpent) and self._pacing:
            self._pacing.refusals += 1
            job.out_of_budget = True
            return
        lasting = isinstance(error, RequestError)
        if debate.trace:
            job.unjudged.reason = reason_for(error)
        else:
            job.fail(debate.problem, debate.sample, error, lasting)
            self._debates.inc(tags={"outcome": "failed"})
        # Some problems always fail, and after a resume they all come first, so they must not stop the run.
        # Nor must a judge that is merely out, because the debates are kept and can be judged later.
        if (lasting and self._has_worked) or (debate.trace and not lasting):
            return
        self._failures_in_a_row += 1
        others_are_paid = self._probation.is_mixed(job) and not isinstance(error, _OF_ONE_PROBLEM)
        most = probation.LONGEST if others_are_paid and not self._has_worked else _FAILURES_IN_A_ROW
        if self._failures_in_a_row >= most:
            failed = "judgements" if debate.trace else "debates"
            raise MootError(f"{self._failures_in_a_row} {failed} failed in a row: {reason_for(error)}.")

    async def _save(self, stopping: asyncio.Event) -> None:
        """Never cancelled, so that an interrupt cannot come between taking records and writing them."""
        written, counted = None, self._spent().tokens
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _SAVE_EVERY)
            last, spent = stopping.is_set(), self._spent()
            if not self._pacing and spent != written:  # With no ledger to keep count for a later budget.
                await asyncio.to_thread(write_spent, self.jobs[0].run, written := spent)
            if new_tokens := spent.tokens - counted:
                self._tokens.inc(new_tokens)
                counted = spent.tokens
            for job in self.jobs:
                if records := await job.save(last):
                    self._debates.inc(len(records), {"outcome": "saved"})
            self._changed.set()
            if last:
                return

    def _spent(self) -> Spending:
        """By the whole run folder, on the debates that it has kept."""
        return self._spent_elsewhere + self._spent_here()

    def _spent_here(self) -> Spending:
        return sum((job.spent for job in self.jobs), Spending())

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


def _to_hold(job: GenerationJob) -> Iterable[_Debate]:
    return (_Debate(problem, sample) for problem, sample in job.pending())


def _to_judge(job: GenerationJob) -> Iterable[_Debate]:
    return (_Debate(trace.problem, trace.sample, trace, trace) for trace in job.unjudged.traces())
