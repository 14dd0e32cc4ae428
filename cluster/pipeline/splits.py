"""Which of a recipe's problems are for training and which for evaluation. None is for both."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from ...agents.config import TaskSettings
from ...agents.problem import Problem
from ...agents.tasks.loading import Split, load_problems
from ...runtime.store.run import Run
from ...runtime.store.stage import StageFolder
from ...runtime.teams.spec import TeamSpec
from ...studies.evaluation.methods import TRAINED
from ...studies.evaluation.tasks import EvalTask, distinctly_named, set_exam
from ..config import Recipe

_TRAINED_ON = "trained_on.json"


def note_trained_on(stage: StageFolder, keys: Iterable[int]) -> None:
    """Keep the keys of the problems that a training stage saw, which no later evaluation may ask."""
    stage.write_json(_TRAINED_ON, sorted(keys))


@dataclass(frozen=True)
class DataSplits:
    recipe: Recipe
    run: Run
    trains: bool
    """Whether any model is trained. If none is, nothing need be held out."""
    evaluate_on: TaskSettings | None = None

    def problems(self, task: TaskSettings) -> Callable[[], Iterator[Problem]]:
        return partial(load_problems, task, "train" if self.trains else "all", self.recipe.seed)

    def held_out(self) -> set[int]:
        """Every problem that an evaluation could ask, even with a higher limit."""
        return {
            problem.key
            for task, split in self._pools()
            for problem in load_problems(task.model_copy(update={"limit": None}), split, self.recipe.seed)
        }

    def exams(self, limit: int | None = None) -> list[EvalTask]:
        recipe, stages = self.recipe, filter(None, map(self.run.find, TRAINED.values()))
        seen = {key for stage in stages if stage.exists(_TRAINED_ON) for key in stage.read_json(_TRAINED_ON)}
        pools, own = self._pools(self.evaluate_on), 0 if self.evaluate_on else len(recipe.task.parts)
        exams = [
            set_exam(task, split, limit or task.limit or recipe.eval.limit, recipe.seed, seen)
            for task, split in pools
        ]
        return distinctly_named([replace(exam, is_own=index < own) for index, exam in enumerate(exams)])

    def exam_team(self, exam: EvalTask) -> TeamSpec:
        """The recipe's team, with the worked examples of the exam's task and judges if it needs them."""
        changes = {"samples": self.recipe.eval.samples, "score": exam.metric == "judge"}
        debate = self.recipe.debate.model_copy(update=changes)
        return self.recipe.model_copy(update={"task": exam.task, "debate": debate}).team()

    def _pools(self, only: TaskSettings | None = None) -> list[tuple[TaskSettings, Split]]:
        """Where evaluation problems come from: each part of the recipe's own task, and then its others."""
        own = [] if only else [part.model_copy(update={"limit": None}) for part in self.recipe.task.parts]
        pools: list[tuple[TaskSettings, Split]] = [(t, "test" if self.trains else _whole(t)) for t in own]
        for task in (only,) if only else self.recipe.eval.tasks:
            pools.append((task, _whole(task)))
        return pools


def _whole(task: TaskSettings) -> Split:
    """The split to evaluate on, for a task that nothing was trained on."""
    return "test" if any(part.has_test_split for part in task.parts) else "all"
