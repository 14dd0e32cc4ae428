"""The two kinds of work that stages are made of. Each can be planned without being done."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from ...agents.debate.trace import Trace
from ...agents.errors import DeadEnd, MootError
from ..blocking import wait_for
from ..progress import Progress, console
from ..ray_session import ray_session
from ..store.decision import Decision, carry_out, decide
from ..store.fingerprint import Fingerprint
from ..store.run import Run
from ..store.stage import StageFolder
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

    def do(self) -> None:
        self.on_start()
        for job in self.jobs:
            job.open()
        interrupted = True
        try:
            if unfinished := [job for job in self.jobs if job.left]:
                done = sum(job.totals.debates for job in unfinished)
                total = done + sum(job.left for job in unfinished)
                with ray_session(), Progress(self.label, total, done) as progress:
                    from .scheduler import Scheduler

                    wait_for(Scheduler(unfinished, progress, self.on_trace).run())
            interrupted = False
        finally:
            for job in self.jobs:
                job.close(interrupted)
        for job in self.jobs if self.tolerate != "anything" else ():
            if job.left and not (self.tolerate == "lasting failures" and job.complete):
                reason = job.failures[0]["error"] if job.failures else "Run again to resume"
                raise MootError(f"{job.left} debates are left in {job.label}. {reason}.")


Step = ComputeStep | GenerationStep


def by_models(jobs: Iterable[GenerationJob]) -> list[list[GenerationJob]]:
    """Groups to hold in turn. One shares its loaded models, and then frees their memory for the next."""
    groups: dict[frozenset[str], list[GenerationJob]] = {}
    for job in jobs:
        groups.setdefault(frozenset(seat.model.key for seat in job.team.speakers), []).append(job)
    return list(groups.values())
