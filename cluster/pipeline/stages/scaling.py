"""The scaling stage: each condition's first round at the largest size, and then every arm from it."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from typing import TypedDict

from ....agents.errors import InputError
from ....agents.problem import Problem
from ....runtime.scheduler.job import GenerationJob, debates_section
from ....runtime.scheduler.steps import GenerationStep, Step
from ....runtime.store.fingerprint import Fingerprint
from ....runtime.teams.spec import TeamSpec
from ....studies.team.arms import FIRST_ROUND, PLAN, STAGE
from ....studies.team.opening import opened
from ....studies.team.reading import is_gradable
from ....studies.team.scaling import arm_team, arms_of, first_round_teams
from ..context import Stage
from ..splits import Problems


class ScalingSummary(TypedDict):
    conditions: list[str]
    problems: int
    arms: list[str]


class ScalingStage(Stage):
    def steps(self) -> Iterator[Step]:
        settings = self.recipe.scaling
        if not any(self._gradable()):
            raise InputError("The team-size study needs problems with gold answers, and the task has none.")
        self._teams, self._arms = dict(first_round_teams(self.context.team, settings)), arms_of(settings)
        firsts = {
            name: self._job(name, FIRST_ROUND, team, self._gradable) for name, team in self._teams.items()
        }
        later = [
            self._job(name, arm.name, arm_team(arm, first.team, settings), partial(self._opened, first))
            for name, first in firsts.items()
            for arm in self._arms
        ]
        yield GenerationStep(
            "scaling (first round)", list(firsts.values()), "lasting failures", on_start=self._list_arms
        )
        yield GenerationStep("scaling (arms)", later, "lasting failures")

    def result(self) -> ScalingSummary:
        problems, arms = sum(1 for _ in self._gradable()), [arm.name for arm in self._arms]
        return ScalingSummary(conditions=list(self._teams), problems=problems, arms=arms)

    def _list_arms(self) -> None:
        """`moot team` goes by this file, and can read a study that is under way."""
        (self.run / STAGE).write_json(PLAN, {name: list(map(asdict, self._arms)) for name in self._teams})

    def _gradable(self) -> Iterator[Problem]:
        return filter(is_gradable, self.context.splits.for_training(self.recipe.task)())

    def _opened(self, first_round: GenerationJob) -> Iterable[Problem]:
        return self._gradable() if first_round.awaited else map(opened, first_round.traces())

    def _job(self, condition: str, arm: str, team: TeamSpec, problems: Problems) -> GenerationJob:
        # An arm goes on from one first round, and a study with another largest team draws another.
        largest = {"largest": max(self.recipe.scaling.sizes)}
        fingerprint = Fingerprint(debates_section(team, self.recipe.task).plus(largest, optional=largest))
        label, path = f"scaling of {arm} under {condition}", f"{STAGE}/{condition}/{arm}"
        return GenerationJob(label, team, problems, self.run, path, fingerprint)
