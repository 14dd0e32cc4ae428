"""Holding debates, from blocking code."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ..agents.errors import MootError
from ..agents.problem import Problem
from ..agents.trace import Trace
from .docket import Docket
from .engines import LocalEngines
from .progress import Progress
from .ray_session import ray_session
from .team import Listener, Team

Result = TypeVar("Result")


def wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    """`asyncio.run`, in a notebook too, whose own event loop is already running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        loop = asyncio.new_event_loop()
        task = loop.create_task(work)
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)
    return asyncio.run(work)


def hold_debates(
    label: str, dockets: Sequence[Docket], on_trace: Callable[[Trace], None] = lambda _: None
) -> None:
    """Do what is left on some open dockets, which share their engines. If nothing is, Ray never starts."""
    try:
        if unfinished := [docket for docket in dockets if docket.left]:
            done = sum(docket.tally.debates for docket in unfinished)
            total = done + sum(docket.left for docket in unfinished)
            for docket in unfinished:
                docket.stage.reopen()
            with ray_session(), Progress(label, total, done) as progress:
                from .scheduler import Scheduler

                wait_for(Scheduler(unfinished, progress, on_trace).run())
    finally:
        for docket in dockets:
            docket.close()


def finish_debates(label: str, dockets: Sequence[Docket], gaps: bool = False) -> None:
    """Open dockets and do them to the end, or fail. `gaps` allows debates that would fail on every try."""
    for docket in dockets:
        docket.open()
    hold_debates(label, dockets)
    if unfinished := next((each for each in dockets if each.left and not (gaps and each.complete)), None):
        reason = unfinished.failures[0]["error"] if unfinished.failures else "Run again to resume."
        raise MootError(f"{unfinished.left} debates are left in {unfinished.label}. {reason}")


def by_models(dockets: Iterable[Docket]) -> list[list[Docket]]:
    """Groups to hold in turn. One shares its loaded models, and then frees their memory for the next."""
    groups: dict[frozenset[str], list[Docket]] = {}
    for docket in dockets:
        groups.setdefault(frozenset(seat.model.key for seat in docket.team.speakers), []).append(docket)
    return list(groups.values())


def hold_debate(team: Team, problem: Problem, listener: Listener | None = None) -> Trace:
    """One debate in this process, with no Ray and no run folder."""

    async def hold() -> Trace:
        engines = LocalEngines()
        try:
            await engines.open(seat.model for seat in team.speakers)
            trace = await team.play(problem, engines, listener=listener)
            return await team.score(trace, engines) if team.settings.score else trace
        finally:
            await engines.close()

    return wait_for(hold())
