"""The two kinds of work that stages are made of. Each can be planned without being done."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from ...agents.debate.trace import Trace
from ...agents.errors import DeadEnd, MootError
from ...agents.wording import counted
from ..blocking import wait_for
from ..budget.spending import Spending, budget_of, budget_spent, read_spent, write_spent
from ..progress import Progress, console
from ..ray_session import ray_session
from ..store.decision import Decision, carry_out, decide
from ..store.fingerprint import Fingerprint
from ..store.run import Run
from ..store.stage import StageFolder
from .empty_turns import ENOUGH_TURNS
from .job import GenerationJob


@dataclass(eq=False)
class ComputeStep:
    """Work that is done whole, such as training. It is told its folder, and returns its summary."""

    run: Run
    path: str
    fingerprint: Fingerprint
    work: Callable[[StageFolder], Mapping[str, Any]]
    description: str = ""
    """What a dry run says of it."""
    shortfalls = ()

    @cached_property
    def decision(self) -> Decision:
        return decide(self.run, self.path, self.fingerprint)

    @property
    def decisions(self) -> list[Decision]:
        return [self.decision]

    def do(self) -> None:
        carry_out(self.run, self.decision, self.fingerprint)
        if not self.decision.needs_work:
            return
        stage, started = self.decision.stage, time.monotonic()
        console.print(f"{self.path}: starting")
        try:
            with ray_session():
                stage.finish({**self.work(stage), "seconds": round(time.monotonic() - started, 3)})
        except DeadEnd:
            stage.mark_dead_end()
            raise


@dataclass(eq=False)
class GenerationStep:
    """Jobs that share their engines. If no debate is left to hold, Ray never starts."""

    label: str
    jobs: Sequence[GenerationJob]
    tolerate: Literal["nothing", "lasting failures", "anything"] = "nothing"
    """What may be left undone without an error."""
    on_trace: Callable[[Trace], None] = lambda _: None
    on_start: Callable[[], None] = lambda: None

    @property
    def decisions(self) -> list[Decision]:
        return [job.decision for job in self.jobs]

    @property
    def shortfalls(self) -> list[str]:
        """Once it is done, the failures that later steps can go on without."""
        return [job.unjudged.describe(job.label) for job in self.jobs if job.unjudged.count]

    def do(self) -> None:
        self.on_start()
        own = (job for job in self.jobs if job.stage == job.run.stage(job.path))
        saved = sum((job.spent for job in own), Spending())
        for job in self.jobs:
            job.open()
        interrupted = True
        try:
            for job in self.jobs:
                job.check_empty_turns(ENOUGH_TURNS)
            if unfinished := [job for job in self.jobs if job.left or job.unjudged.are_askable]:
                self._hold(unfinished, saved)
            for job in self.jobs:
                job.check_empty_turns(ENOUGH_TURNS if job.out_of_budget else 1)
                if complaint := job.empty_turns.complaint():
                    console.print(f"{job.label}: {complaint}")
            interrupted = False
        finally:
            for job in self.jobs:
                job.close(interrupted)
        for job in self.jobs if self.tolerate != "anything" else ():
            if job.left and not (self.tolerate == "lasting failures" and job.complete):
                reason = job.failures[0]["error"] if job.failures else "Run again to resume"
                raise MootError(f"{job.label} has {counted(job.left, 'debate')} left. {reason}.")

    def _hold(self, jobs: Sequence[GenerationJob], saved: Spending) -> None:
        run, budget = jobs[0].run, budget_of(jobs[0].team.scheduling)
        # Debates may have been saved before the run kept count, or before its models had prices.
        spent = read_spent(run)
        write_spent(run, Spending(spent.tokens or saved.tokens, spent.cost or saved.cost))
        done = sum(job.totals.debates for job in jobs)
        total = done + sum(job.left for job in jobs)
        with ray_session(), Progress(self.label, total, done) as progress:
            from ..hosting.ledger import shared_ledger
            from .scheduler import Scheduler

            with shared_ledger(budget, run) as ledger:
                wait_for(Scheduler(jobs, progress, self.on_trace, ledger).run())
        if budget and any(job.out_of_budget and (job.left or job.unjudged.are_askable) for job in jobs):
            console.print(str(budget_spent(budget, read_spent(run))))


Step = ComputeStep | GenerationStep


def by_models(jobs: Iterable[GenerationJob]) -> list[list[GenerationJob]]:
    """Groups to hold in turn. One shares its loaded models, and then frees their memory for the next."""
    groups: dict[frozenset[str], list[GenerationJob]] = {}
    for job in jobs:
        groups.setdefault(frozenset(seat.model.key for seat in job.team.speakers), []).append(job)
    return list(groups.values())
