"""Starting with a few debates, so that a seat that cannot work is found before the others cost much."""

from collections.abc import Iterable, Sequence
from itertools import islice

from ...agents.debate.trace import Turn
from ..teams.speakers import SpeakerSpec
from .empty_turns import is_empty
from .job import GenerationJob

_DEBATES_AT_ONCE = 4
LONGEST = 16
"""After this many debates, a seat that has not spoken is taken to be one that is seldom asked."""


class Probation:
    """It lasts until every seat of a job's team has said something, in any job. It sends no requests."""

    def __init__(self, jobs: Sequence[GenerationJob]) -> None:
        paying = [job for job in jobs if any(seat.model.url for seat in job.team.speakers)]
        self._mixed = {job for job in paying if _has_parts_that_fail_alone(job)}
        self._unproven = {job: job.team.speakers for job in paying if job in self._mixed or _has_limit(job)}
        self._debates = 0

    def is_mixed(self, job: GenerationJob) -> bool:
        """Whether a debate can fail after some of its seats have been paid for."""
        return job in self._mixed

    def needs_one_reply(self, job: GenerationJob) -> bool:
        """Whether the only doubt is if the user's limit leaves room for words, as any reply can show."""
        return job in self._unproven and job not in self._mixed

    def end(self, job: GenerationJob) -> None:
        self._unproven[job] = []

    def holds_back(self, job: GenerationJob, under_way: int) -> bool:
        return self._debates < LONGEST and under_way >= _DEBATES_AT_ONCE and bool(self._unproven.get(job))

    def note_debate(self, job: GenerationJob, turns: Iterable[Turn]) -> None:
        """One that failed has no turns."""
        if self._debates < LONGEST and self._unproven.get(job):
            self._debates += 1
            names = {turn.agent for turn in turns if not is_empty(turn)}
            for proven in (seat for seat in job.team.speakers if seat.name in names):
                for seats in self._unproven.values():
                    seats[:] = [seat for seat in seats if not _alike(seat, proven)]


def _has_limit(job: GenerationJob) -> bool:
    return job.stops_on_empty_turns and any(seat.has_own_limit for seat in job.team.speakers)


def _has_parts_that_fail_alone(job: GenerationJob) -> bool:
    """Seats that are all alike fail together, at no cost."""
    team, seats = job.team, job.team.speakers
    has_code = team.rules.is_custom or any(judge.function for judge in team.active_judges)
    has_checker = any(problem.checker for problem in islice(job.problems(), 1))
    return has_code or has_checker or not all(_alike(seat, seats[0]) for seat in seats)


def _alike(one: SpeakerSpec, other: SpeakerSpec) -> bool:
    return one.model == other.model and one.sampling == other.sampling
