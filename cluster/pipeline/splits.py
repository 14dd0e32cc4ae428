"""Which of a recipe's problems are for training and which for evaluation. None is for both."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

from ...agents.config import TaskSettings
from ...agents.debate.trace import Trace
from ...agents.errors import InputError
from ...agents.problem import Problem
from ...agents.tasks.loading import Split, load_problems
from ...agents.tasks.siblings import posed_like
from ...agents.tasks.twins import ProblemSet
from ...runtime.store.run import Run
from ...runtime.store.shards import Shards
from ...runtime.store.stage import StageFolder
from ...studies.evaluation.tasks import EvalTask, choose_unseen
from ..config import Recipe

Problems = Callable[[], Iterable[Problem]]
_TRAINED_ON = "trained_on.json"
_FEWEST_GOLD = 10
"""With fewer gold answers than this, the guard goes by the team's verdicts."""


@dataclass(frozen=True)
class DataSplits:
    recipe: Recipe
    run: Run
    trains: bool
    """Whether any model is trained. If none is, nothing need be held out."""
    evaluate_on: TaskSettings | None = None

    def load(self, task: TaskSettings, split: Split) -> Iterator[Problem]:
        return load_problems(task, split, self.recipe.seed, self.recipe.twins)

    def for_training(self, task: TaskSettings) -> Problems:
        return partial(self._to_learn_from, task, "train" if self.trains else "all")

    def for_debates(self) -> Problems:
        problems = self._for_debates()
        if not self.guard_task:
            return problems
        kept_back = ProblemSet.of(self.guard_task.problems, self.recipe.twins)
        return lambda: (problem for problem in problems() if problem not in kept_back)

    @cached_property
    def guard_task(self) -> EvalTask | None:
        """What the guard compares models on. None of it is learned from, or asked by an evaluation."""
        recipe, guard = self.recipe, self.recipe.guard
        if not guard.limit:
            return None
        if guard.task:
            task = posed_like(guard.task, recipe.task)
            task = task.varied(limit=task.limit or (None if task.is_table else guard.limit))
            source, limit = partial(self.load, task, "train" if task.has_test_split else "all"), guard.limit
        else:
            task, source = recipe.task, partial(self._to_learn_from, recipe.task, "train")
            limit = min(guard.limit, sum(1 for _ in source()) // 4)
        evaluated = (self if self.trains else replace(self, trains=True)).evaluated

        def candidates() -> Iterator[Problem]:
            return (problem for problem in source() if problem not in evaluated)

        if not (limit and next(candidates(), None)):
            raise InputError(
                "The guard has no problem to keep back: give at least four for training, or a guard.task "
                "that is not also evaluated on."
            )
        chosen = choose_unseen(task, candidates(), limit, set(), recipe.seed)
        if chosen.no_gold and chosen.available < min(limit, _FEWEST_GOLD):
            return choose_unseen(task, map(without_gold, candidates()), limit, set(), recipe.seed)
        return chosen

    def _to_learn_from(self, task: TaskSettings, split: Split) -> Iterator[Problem]:
        problems = self.load(task, split)
        return problems if self.recipe.use_gold else map(without_gold, problems)

    def _for_debates(self) -> Problems:
        """Debates that began before any training was planned took no split, and go on without one."""
        task, stage = self.recipe.task, self.run.find("debate")
        training, everything = self.for_training(task), partial(self._to_learn_from, task, "all")
        if not (stage and self.trains) or all(part.has_test_split for part in task.parts):
            return training
        debated = {hash(Trace.problem_of(record).wording) for record in Shards(stage).light_records()}
        on_the_training_side = {hash(problem.wording) for problem in training()}
        if debated <= on_the_training_side:
            return training
        unsplit = {hash(problem.wording) for problem in everything()}
        if debated.isdisjoint(unsplit - on_the_training_side):
            return training
        added_later = debated - unsplit
        return lambda: chain(everything(), (p for p in training() if hash(p.wording) in added_later))

    def held_out_from(self, path: str) -> ProblemSet:
        """What a stage may not learn from. Evaluation skips what it has learned from already."""
        stage = self.run.stage(path)
        learned = _trained_on([stage]) if stage.holds_paid_work else set()
        return replace(self.held_out, keys=self.held_out.keys - learned)

    def has_learned(self, stage: StageFolder, problems: Iterable[Problem]) -> bool:
        return not _trained_on([stage]).isdisjoint(ProblemSet.of(problems, self.recipe.twins).keys)

    def note_trained_on(self, stage: StageFolder, problems: Iterable[Problem]) -> None:
        stage.write_json(_TRAINED_ON, sorted(ProblemSet.of(problems, self.recipe.twins).keys))

    def eval_tasks(self, fitted: Iterable[StageFolder], limit: int | None = None) -> list[EvalTask]:
        """Each without the problems that the `fitted` stages learned from."""
        seen, tasks = _trained_on(fitted), []
        own = 0 if self.evaluate_on else len(self.recipe.task.parts)
        for index, (task, split) in enumerate(self._pools(self.evaluate_on)):
            most = limit or task.limit or self.recipe.eval.limit
            if self._is_sampled(task):
                pool = partial(self.load, task.varied(shuffle=False), split)
                chosen = replace(choose_unseen(task, pool(), most, seen, self.recipe.seed), pool=pool)
            else:
                first = self.load(task.varied(limit=most + len(seen)), split)
                chosen = choose_unseen(task, first, most, seen, seed=None)
            tasks.append(replace(chosen, is_own=index < own))
        return tasks

    def _is_sampled(self, task: TaskSettings) -> bool:
        """A generated task may never end, and one with a limit of its own has said which problems it is."""
        generated = any(part.is_function or part.source == "arithmetic" for part in task.parts)
        limited = any(each.limit for each in (task, *task.parts))
        return self.recipe.eval.shuffle and not (generated or limited)

    @cached_property
    def held_out(self) -> ProblemSet:
        kept_back = ProblemSet.of(self.guard_task.problems if self.guard_task else (), self.recipe.twins)
        return replace(kept_back, keys=self.evaluated.keys | kept_back.keys)

    @cached_property
    def evaluated(self) -> ProblemSet:
        """Every problem that an evaluation could ask, even with a higher limit."""
        recipe, problems = self.recipe, []
        limits = [
            recipe.eval.limit,
            recipe.sweep.limit,
            *(t.limit or 0 for t in (recipe.task, *recipe.task.parts)),
        ]
        for task, split in self._pools() if self.trains else ():
            for part in task.parts:
                # A function may never end, so it is read only as far as this recipe's limits reach.
                limit = max(*limits, task.limit or 0, part.limit or 0) if part.is_function else None
                problems.append(self.load(part.varied(limit=limit), split))
        return ProblemSet.of(chain(*problems), recipe.twins)

    def _pools(self, only: TaskSettings | None = None) -> list[tuple[TaskSettings, Split]]:
        """Where evaluation problems come from: each part of the recipe's own task, and then its others."""
        own = [] if only else [part.varied(limit=None) for part in self.recipe.task.parts]
        pools: list[tuple[TaskSettings, Split]] = [(t, "test" if self.trains else _whole(t)) for t in own]
        for task in (only.as_of(self.run.first_format),) if only else self.recipe.eval.tasks:
            pools.append((posed_like(task, self.recipe.task), _whole(task)))
        return pools


def without_gold(problem: Problem) -> Problem:
    return replace(problem, gold=None, checker=None)


def _trained_on(stages: Iterable[StageFolder]) -> set[int]:
    return {key for stage in stages if stage.exists(_TRAINED_ON) for key in stage.read_json(_TRAINED_ON)}


def _whole(task: TaskSettings) -> Split:
    """The split to evaluate on, for a task that nothing was trained on."""
    return "test" if any(part.has_test_split for part in task.parts) else "all"
