"""A run's debates as its problem files now stand, for a command that does not hold debates itself."""

from collections.abc import Iterator
from dataclasses import replace

from ...agents.debate.trace import Trace
from ...agents.problem import Problem
from ...agents.urls import without_secrets
from ...runtime.store.imports import is_imported
from ...runtime.store.shards import Shards
from ...runtime.store.stage import StageFolder
from ...runtime.teams.regrading import regraded
from ...runtime.teams.spec import TeamSpec
from .splits import DataSplits


class CurrentRows:
    """Leaves out debates whose row was deleted, and grades the others by their gold answers or checker.

    Debates that were imported, generated or held on another task are taken as they are.
    """

    def __init__(self, stage: StageFolder, splits: DataSplits, team: TeamSpec) -> None:
        self._shards, self._team, task = Shards(stage), team, splits.recipe.task
        files = [] if is_imported(stage) else [part for part in task.parts if part.is_table]
        self._parts = {part.name for part in files} if task.tasks else None
        self._rows: dict[int, list[Problem]] = {}
        for part in files:
            for problem in splits.load(part.varied(limit=None, shuffle=False), "all"):
                self._rows.setdefault(_asked(problem), []).append(problem)
        self._applies = bool(files) and (
            stage.record.get("source") == without_secrets(task.source)
            or any(_asked(Trace.problem_of(record)) in self._rows for record in self._shards.light_records())
        )

    def traces(self) -> Iterator[Trace]:
        for trace in self._shards:
            debated = trace.problem
            from_a_file = self._parts is None or not self._parts.isdisjoint(debated.id.split("/")[:-1])
            rows = self._rows.get(_asked(debated), [])
            if not (self._applies and from_a_file) or _graded_by(debated) in map(_graded_by, rows):
                yield trace
            elif rows:
                yield regraded(trace, replace(rows[0], id=debated.id, category=debated.category), self._team)


def _asked(problem: Problem) -> int:
    return hash(problem.wording)


def _graded_by(problem: Problem) -> tuple[object, ...]:
    return problem.gold, problem.checker, problem.checker and problem.extra
