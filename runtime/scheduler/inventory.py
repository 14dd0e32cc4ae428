"""What a stage's saved debates are, against those that are wanted of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ...agents.debate.trace import Trace
from ...agents.problem import Problem
from ..store.shards import Shards, slot
from ..store.stage import StageFolder
from ..store.totals import Totals
from ..teams.regrading import regraded
from ..teams.spec import TeamSpec

Wanted = Callable[[], Iterable[tuple[Problem, int]]]
"""Streams each problem with each of its sample numbers."""


def _hashed(problem: Problem) -> int:
    return hash(
        (problem.wording, problem.gold, problem.kind, problem.category, problem.checker, repr(problem.extra))
    )


@dataclass
class Reusable:
    """The debates that can be had for nothing."""

    debates: int = 0
    unjudged: int = 0
    needs_checker: bool = False


class Inventory:
    """It keeps two numbers for each debate and none of their text, so a million fit in memory."""

    def __init__(self, stage: StageFolder, team: TeamSpec, wanted: Wanted, replaced: bool = False) -> None:
        """A stage that is about to be `replaced` counts as empty."""
        self.replaced = replaced
        self.shards, self.team, self.wanted = Shards(stage), team, wanted
        self.totals, self.left, kept = Totals(), 0, 0
        self.edited: dict[str, Problem] = {}
        """The problems that differ from their saved debates' in any way, by id."""
        self._saved: dict[int, int] = {}
        unscored: set[int] = set()
        for record in () if replaced else self.shards.light_records():
            self._saved[key := slot(record["id"], record["sample"])] = _hashed(Trace.problem_of(record))
            if team.scored and record["score"] is None:
                unscored.add(key)
            self.totals.count(record, team.cost)
        for problem, sample in wanted():
            if (saved := self._saved.get(slot(problem.id, sample))) is None:
                self.left += 1
                continue
            kept += 1
            if saved != _hashed(problem):
                self.edited[problem.id] = problem
        self.unwanted: set[int] = set()
        if kept < len(self._saved):
            self.unwanted = self._saved.keys() - (slot(problem.id, sample) for problem, sample in wanted())
        self.unjudged = len(unscored - self.unwanted)

    @property
    def is_exact(self) -> bool:
        return not (self.left or self.edited or self.unwanted)

    def traces(self) -> Iterator[Trace]:
        """The saved debates that are wanted, as they are now wanted."""
        return filter(None, map(self.revised, () if self.replaced else self.shards))

    def pending(self) -> Iterator[tuple[Problem, int]]:
        return ((p, sample) for p, sample in self.wanted() if slot(p.id, sample) not in self._saved)

    def reworded(self) -> str | None:
        """The id of a problem that has changed so much that its saved debate no longer counts."""
        for trace in self.shards if self.edited else ():
            problem = self.edited.get(trace.problem.id)
            if problem and self._asked(problem) != self._asked(trace.problem):
                return problem.id
        return None

    def revised(self, trace: Trace) -> Trace | None:
        """A saved debate as it is now wanted, if it is."""
        if slot(trace.problem.id, trace.sample) in self.unwanted:
            return None
        problem = self.edited.get(trace.problem.id)
        return regraded(trace, problem, self.team) if problem else trace

    def reusable(self, traces: Iterable[Trace]) -> Iterator[Trace]:
        """Debates from elsewhere that stand for pending ones, graded against those problems."""
        for trace, problem in self._matches(traces):
            yield trace if problem == trace.problem else regraded(trace, problem, self.team)

    def count_reusable(self, traces: Iterable[Trace]) -> Reusable:
        """It grades none, so it never runs a user's checker."""
        found = Reusable()
        for trace, problem in self._matches(traces):
            found.debates += 1
            if self.team.scored and trace.score is None:
                found.unjudged += 1
            if problem.checker and problem != trace.problem:
                found.needs_checker = True
        return found

    def _matches(self, traces: Iterable[Trace]) -> Iterator[tuple[Trace, Problem]]:
        """Each debate that can stand for a pending one, whatever its id, with that problem."""
        pending: dict[tuple[int, int], dict[str, Problem]] | None = None
        used: set[tuple[int, int, str]] = set()
        for trace in traces:
            if pending is None:
                pending = {}
                for problem, sample in self.pending():
                    pending.setdefault((self._asked(problem), sample), {})[problem.id] = problem
            key, id = (self._asked(trace.problem), trace.sample), trace.problem.id
            here_already = self._saved.get(slot(id, trace.sample)) == _hashed(trace.problem)
            if (problems := pending.get(key)) and not here_already and (*key, id) not in used:
                used.add((*key, id))
                yield trace, problems.pop(id if id in problems else next(iter(problems)))

    def _asked(self, problem: Problem) -> int:
        """Equal for two problems that the team cannot tell apart."""
        return hash(self.team.view_of(problem))
