"""The stages of a run, in order, each skipped once it is done."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..agents.errors import InputError, MootError
from ..agents.problem import Problem, digest
from ..agents.tasks import TaskSettings, load_problems
from ..agents.trace import Trace
from ..runtime.debates import hold_debates
from ..runtime.docket import Docket
from ..runtime.folder import Stage
from ..runtime.progress import console
from ..runtime.ray_session import keep_ray, ray_session
from ..runtime.run import Run
from ..runtime.shards import Shards
from ..runtime.shared_storage import check_kept, check_shared, check_uploaded
from ..studies.evaluation import Exam, evaluate
from .recipe import STAGES, Recipe, StageName
from .terminal import show_debate

Results = dict[str, Any]


def run_recipe(
    recipe: Recipe, out: str | Path, stages: Sequence[StageName] = (), start_from: str | Path | None = None
) -> Results:
    """Do a recipe's stages, or just `stages`, in the run folder `out`. Returns each stage's summary."""
    run = Run(out)
    check_kept(run)
    with run.writing(Run(start_from) if start_from else None), keep_ray():
        check_shared(run)
        pipeline = Pipeline(recipe, run, stages or recipe.stages, borrow=not stages)
        before = run.read("recipe.json") if run.exists("recipe.json") else None
        run.write_json("recipe.json", recipe.stored())
        try:
            results = {name: getattr(pipeline, name)() for name in STAGES if name in pipeline.stages}
        except InputError:
            if before:  # Settings that were refused must not become the run's own.
                run.write("recipe.json", before)
            raise
    if pipeline.failed:
        raise MootError(pipeline.failed)
    return results


class Pipeline:
    def __init__(self, recipe: Recipe, run: Run, stages: Sequence[StageName], borrow: bool) -> None:
        """With `borrow`, a stage that the parent run finished with the same settings is not done again."""
        self.recipe, self.run, self.stages, self.borrow = recipe, run, stages, borrow
        self.team = recipe.team()
        self.trains = "sft" in stages or run.find("sft") is not None
        self.failed: str | None = None
        for task in (recipe.task, *recipe.eval.tasks):
            if task.is_file:
                check_uploaded(task.source)
        if "eval" in stages:
            for exam in self._exams():  # A fault in these must show before hours of training, not after.
                if not sum(1 for _ in exam.problems()):
                    raise InputError(f"{exam.name} has no problems to evaluate on: raise task.holdout.")

    def debate(self) -> Results:
        inputs = {"task": self.recipe.task.identity()}
        docket = Docket(
            "debate", self.team, self._problems(self.recipe.task), self.run.stage("debate"), inputs
        )
        if result := self._borrowed("debate", docket.identity()):
            return result
        docket.open()
        first = iter([show_debate] if not docket.tally.debates else [])
        hold_debates("debate", [docket], lambda trace: next(first, lambda _: None)(trace))
        if docket.failures:
            self.failed = (
                f"{len(docket.failures)} debates failed and {docket.tally.debates} are saved. "
                f"Run again to retry those in {docket.stage}/failures.json. "
                f"The first: {docket.failures[0]['error']}"
            )
        if not docket.complete:
            raise MootError(self.failed or f"{docket.left} debates are left. Run again to resume.")
        return docket.stage.result or {}

    def sft(self) -> Results:
        from ..trainers.sft import train_sft

        recipe, student = self.recipe, self.recipe.student or self.recipe.model.name
        identity = {"student": student, "sft": recipe.sft.identity(), "debates": self._debates_identity()}
        train = partial(train_sft, self._traces(), student, recipe.sft, recipe.train)
        return self._once("sft", identity, lambda stage: train(stage, self._held_out(), recipe.seed))

    def grpo(self) -> Results:
        from ..trainers.grpo import train_grpo

        recipe, sft = self.recipe, self.run.finished("sft")
        task = recipe.task if recipe.task.is_file else recipe.task.model_copy(update={"limit": 10**9})
        identity = {"grpo": recipe.grpo.identity(), "task": recipe.task.identity(), "sft": sft.result}
        train = partial(train_grpo, self._problems(task)(), f"{sft}/model", recipe.grpo, recipe.train)
        return self._once("grpo", identity, lambda stage: train(stage, self._held_out(), recipe.seed))

    def vectors(self) -> Results:
        from ..trainers.vectors import extract_vectors

        settings, sft = self.recipe.vectors, self.run.finished("sft")
        identity = {"vectors": settings.identity(), "sft": sft.result}
        return self._once(
            "vectors", identity, partial(extract_vectors, self._traces(), f"{sft}/model", settings)
        )

    def eval(self) -> list[Results]:
        return evaluate(self.run, self.team, self._exams(), self.recipe.eval)

    def scaling(self) -> Results:
        from ..studies.team.scaling import run_scaling

        task = self.recipe.task
        return run_scaling(self.run, self.team, self._problems(task), task.identity(), self.recipe.scaling)

    def _once(self, name: str, identity: Results, work: Callable[[Stage], Results]) -> Results:
        identity = identity | {"seed": self.recipe.seed}
        if result := self._borrowed(name, identity):
            return result
        stage = self.run.stage(name)
        stage.begin(identity)
        if (result := stage.result) is None:
            started = time.monotonic()
            console.print(f"{name}: starting")
            with ray_session():
                result = work(stage) | {"seconds": round(time.monotonic() - started, 3)}
            stage.finish(result)
        return result

    def _borrowed(self, name: str, identity: Results) -> Results | None:
        stage = self.run.find(name)
        if self.borrow and stage and stage.url != self.run.stage(name).url and not stage.changes(identity):
            return stage.result
        return None

    def _problems(self, task: TaskSettings) -> Callable[[], Iterator[Problem]]:
        return partial(load_problems, task, "train" if self.trains else "all", self.recipe.seed)

    def _exams(self) -> list[Exam]:
        recipe, exams = self.recipe, {}
        own = recipe.task.model_copy(update={"limit": None if self.trains else recipe.task.limit})
        for task in (own, *recipe.eval.tasks):
            split = "all" if task.is_file and not (task is own and self.trains) else "test"
            task = task.model_copy(update={"limit": task.limit or recipe.eval.limit})
            name = task.name if task.name not in exams else f"{task.name}_{len(exams) + 1}"
            exams[name] = Exam(name, partial(load_problems, task, split, recipe.seed), task.identity())
        return list(exams.values())

    def _held_out(self) -> set[int]:
        """Every problem that an evaluation could ask, even with a higher limit."""
        pools = [(self.recipe.task, "test")] + [
            (t, "all" if t.is_file else "test") for t in self.recipe.eval.tasks
        ]
        return {
            problem.key
            for task, split in pools
            for problem in load_problems(task.model_copy(update={"limit": None}), split, self.recipe.seed)  # pyright: ignore[reportArgumentType]
        }

    def _traces(self) -> list[Trace]:
        """The debates in an order that does not depend on which finished first."""
        return sorted(Shards(self.run.finished("debate")), key=lambda t: digest(t.problem.id, t.sample))

    def _debates_identity(self) -> Results:
        result = self.run.finished("debate").result or {}
        return {name: result[name] for name in ("debates", "completion_tokens")}
