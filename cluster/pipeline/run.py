"""The stages of a run, in order, each skipped once it is done."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...agents.config import TaskSettings
from ...agents.errors import InputError, MootError
from ...runtime.progress import console
from ...runtime.ray_session import keep_ray, ray_session
from ...runtime.scheduler.debates import hold_debates
from ...runtime.scheduler.job import GenerationJob
from ...runtime.store.imports import is_imported
from ...runtime.store.run import Run
from ...runtime.store.shards import Shards
from ...runtime.store.shared_storage import check_kept, check_shared, check_uploaded
from ...runtime.store.stage import StageFolder
from ...studies.evaluation.comparison import evaluate
from ..cli.terminal import show_debate
from ..config import STAGES, Recipe, StageName
from .model_card import write_model_cards
from .splits import DataSplits, note_trained_on

if TYPE_CHECKING:
    from ...trainers.sft.train import SftVariant

Results = dict[str, Any]


def run_recipe(
    recipe: Recipe,
    out: str | Path,
    stages: Sequence[StageName] = (),
    start_from: str | Path | None = None,
    evaluate_on: TaskSettings | None = None,
) -> Results:
    """Do a recipe's stages, or just `stages`, in the run folder `out`. Returns each stage's summary.

    `evaluate_on` takes the place of the recipe's evaluation tasks, for this call only.
    """
    run = Run(out)
    check_kept(run)
    with run.writing(Run(start_from) if start_from else None), keep_ray():
        check_shared(run)
        pipeline = Pipeline(recipe, run, stages or recipe.stages, not stages, evaluate_on)
        before = run.read("recipe.json") if run.exists("recipe.json") else None
        run.write_json("recipe.json", recipe.stored())
        try:
            results = {name: getattr(pipeline, name)() for name in STAGES if name in pipeline.stages}
        except InputError:
            if before:  # Settings that were refused must not become the run's own.
                run.write("recipe.json", before)
            raise
        write_model_cards(run)
    if pipeline.failed:
        raise MootError(pipeline.failed)
    return results


class Pipeline:
    def __init__(
        self,
        recipe: Recipe,
        run: Run,
        stages: Sequence[StageName],
        borrow: bool,
        evaluate_on: TaskSettings | None = None,
    ) -> None:
        """With `borrow`, a stage that the parent run finished with the same settings is not done again."""
        self.recipe, self.run, self.stages, self.borrow = recipe, run, stages, borrow
        self.team = recipe.team()
        trained = any(name in stages or run.find(name) for name in ("sft", "grpo"))
        self.splits = DataSplits(recipe, run, trained or self._trains_final_only(), evaluate_on)
        self.failed: str | None = None
        for task in (evaluate_on,) if evaluate_on else (recipe.task, *recipe.eval.tasks):
            for part in task.parts:
                if part.is_file:
                    check_uploaded(part.source)
        if "eval" in stages and (len(stages) > 1 or self._trains_final_only()):
            self.splits.exams()  # A fault in these must show before hours of training, not after.

    def debate(self) -> Results:
        if (stage := self.run.find("debate")) and is_imported(stage):
            if self.borrow:
                return self.run.finished("debate").result or {}
            if stage.url == self.run.stage("debate").url:
                raise InputError(f"The debates in {self.run} were imported, so none can be added to them.")
        inputs = {"task": self.recipe.task.identity()}
        docket = GenerationJob(
            "debate", self.team, self.splits.problems(self.recipe.task), self.run.stage("debate"), inputs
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

    def sft(self, form: "SftVariant" = "sft") -> Results:
        from ...trainers.sft.train import train_sft

        recipe, student = self.recipe, self.recipe.base_model
        identity = {"student": student, "sft": recipe.sft.identity(), "debates": self._debates_identity()}

        def train(stage: StageFolder) -> Results:
            traces, held_out = list(Shards(self.run.finished("debate"))), self.splits.held_out()
            result = train_sft(traces, student, recipe.sft, recipe.train, stage, held_out, recipe.seed, form)
            note_trained_on(stage, {trace.problem.key for trace in traces} - held_out)
            return result

        return self.once(form, identity, train)

    def grpo(self) -> Results:
        from ...trainers.grpo.problems import choose_problems
        from ...trainers.grpo.rewards import needs_gold, needs_judges
        from ...trainers.grpo.train import train_grpo

        recipe, settings = self.recipe, self.recipe.grpo
        model, made_by = self.model(self.run.finished("sft") if settings.start == "sft" else None)
        task = recipe.task if recipe.task.is_file else recipe.task.model_copy(update={"limit": 10**9})
        identity = {"grpo": settings.identity(), "task": recipe.task.identity(), "sft": made_by}
        if needs_judges(settings):
            identity["judges"] = self.team.identity()["judges"]

        def train(stage: StageFolder) -> Results:
            problems, held_out = self.splits.problems(task), self.splits.held_out()
            result = train_grpo(
                problems(), model, settings, recipe.train, stage, held_out, recipe.seed, self.team
            )
            chosen, _ = choose_problems(problems(), result["problems"], held_out, needs_gold(settings))
            note_trained_on(stage, {problem.key for problem in chosen})
            return result

        return self.once("grpo", identity, train)

    def vectors(self) -> Results:
        from .stages.vectors import Vectors

        return Vectors(self).extract_all()

    def sweep(self) -> Results:
        from .stages.sweep import Sweep

        return Sweep(self).study()

    def eval(self) -> list[Results]:
        if self._trains_final_only():
            self.sft("final_only")
        exams = self.splits.exams()
        for exam in exams:
            if exam.trained_on:
                console.print(
                    f"eval: left out {exam.trained_on:,} problems of {exam.name} that were trained on"
                )
        return evaluate(self.run, self.splits.exam_team, exams, self.recipe.eval)

    def scaling(self) -> Results:
        from ...studies.team.scaling import run_scaling

        task = self.recipe.task
        return run_scaling(
            self.run, self.team, self.splits.problems(task), task.identity(), self.recipe.scaling
        )

    def model(self, trained: StageFolder | None) -> tuple[str, Any]:
        """A stage's model or else the base model, and what tells it from others after the run has moved."""
        base = self.recipe.base_model
        return (f"{trained}/model", trained.result) if trained else (base, base)

    def once(self, name: str, identity: Results, work: Callable[[StageFolder], Results]) -> Results:
        """Do a stage's work, unless this run or its parent has done it with the same `identity`."""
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

    def _trains_final_only(self) -> bool:
        """That baseline is trained by the evaluation which names it, unless a parent run has it ready."""
        settings, stage = self.recipe.eval, self.run.find("final_only")
        wanted = "final_only" in (settings.methods or ()) and "final_only" not in settings.models
        return wanted and "eval" in self.stages and (self.borrow or not (stage and stage.result))

    def _debates_identity(self) -> Results:
        result = self.run.finished("debate").result or {}
        return {name: result[name] for name in ("debates", "completion_tokens")}
