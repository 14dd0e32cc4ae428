"""A run's debates as its problem files now stand, for a command that does not hold debates itself."""

from collections.abc import Iterator
from dataclasses import replace

from ...agents.checking import checker_of, verdict_is_right
from ...agents.debate.trace import Trace
from ...agents.problem import Problem
from ...agents.urls import without_secrets
from ...runtime.blocking import wait_for
from ...runtime.store.imports import is_imported
from ...runtime.store.shards import Shards
from ...runtime.store.stage import StageFolder
from ...runtime.teams.regrading import regraded
from ...runtime.teams.spec import TeamSpec
from .splits import DataSplits


class CurrentRows:
    """Leaves out debates whose row was deleted, and grades the others by their gold answers or checker.

    Imported and generated debates follow only the checker. Those held on another task are taken as they are.
    """

    def __init__(self, stage: StageFolder, splits: DataSplits, team: TeamSpec) -> None:
        self._shards, self._team, self._task = Shards(stage), team, splits.recipe.task
        parts, imported = self._task.parts, is_imported(stage)
        files = [] if imported else [part for part in parts if part.is_table]
        self._rows: dict[int, list[Problem]] = {}
        for part in files:
            for problem in splits.load(part.varied(limit=None, shuffle=False), "all"):
                self._rows.setdefault(_asked(problem), []).append(problem)
        asked = (_asked(Trace.problem_of(record)) for record in self._shards.light_records())
        is_this_task = (
            imported
            or stage.record.get("source") == without_secrets(self._task.source)
            or (bool(files) and any(each in self._rows for each in asked))
        )
        self._files = {part.name for part in files}
        self._checkers = {part.name: checker_of(part) for part in parts if is_this_task}
        """By the name of each part of the task, if these are its debates."""
        self._checked: dict[tuple[str, int], Trace] = {}
        """A checker may be slow or cost money, and a command reads the debates several times."""

    def traces(self) -> Iterator[Trace]:
        for saved in self._shards:
            slot = saved.problem.id, saved.sample
            if trace := self._checked.get(slot) or self._current(saved):
                if trace is not saved and trace.problem.checker:
                    self._checked[slot] = trace
                yield trace

    def _current(self, trace: Trace) -> Trace | None:
        debated = trace.problem
        within = debated.id.split("/")[:-1] if self._task.tasks else [self._task.name]
        if (part := next((name for name in within if name in self._checkers), None)) is None:
            return trace
        if part in self._files:
            if not (rows := self._rows.get(_asked(debated))):
                return None
            if _graded_by(debated) in map(_graded_by, rows):
                return trace
            return regraded(trace, replace(rows[0], id=debated.id, category=debated.category), self._team)
        if (checker := self._checkers[part]) in (None, debated.checker):
            return trace
        trace = replace(trace, problem=replace(debated, checker=checker))
        return replace(trace, correct=wait_for(verdict_is_right(trace)))


def _asked(problem: Problem) -> int:
    return hash(problem.wording)


def _graded_by(problem: Problem) -> tuple[object, ...]:
    return problem.gold, problem.checker, problem.checker and problem.extra
