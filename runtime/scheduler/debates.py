"""Holding debates, from blocking code."""

from collections.abc import Callable, Iterable, Sequence

from ...agents.debate.trace import Trace
from ...agents.errors import MootError
from ...agents.problem import Problem
from ..blocking import wait_for
from ..engines.opening import LocalEngines
from ..progress import Progress
from ..ray_session import ray_session
from ..teams.spec import Listener, TeamSpec
from .job import GenerationJob


def hold_debates(
    label: str, dockets: Sequence[GenerationJob], on_trace: Callable[[Trace], None] = lambda _: None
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


def finish_debates(label: str, dockets: Sequence[GenerationJob], gaps: bool = False) -> None:
    """Open dockets and do them to the end, or fail. `gaps` allows debates that would fail on every try."""
    for docket in dockets:
        docket.open()
    hold_debates(label, dockets)
    if unfinished := next((each for each in dockets if each.left and not (gaps and each.complete)), None):
        reason = unfinished.failures[0]["error"] if unfinished.failures else "Run again to resume."
        raise MootError(f"{unfinished.left} debates are left in {unfinished.label}. {reason}")


def by_models(dockets: Iterable[GenerationJob]) -> list[list[GenerationJob]]:
    """Groups to hold in turn. One shares its loaded models, and then frees their memory for the next."""
    groups: dict[frozenset[str], list[GenerationJob]] = {}
    for docket in dockets:
        groups.setdefault(frozenset(seat.model.key for seat in docket.team.speakers), []).append(docket)
    return list(groups.values())


def hold_debate(team: TeamSpec, problem: Problem, listener: Listener | None = None) -> Trace:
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
