"""The stages of a run, in order, each skipped once it is done."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..agents.errors import InputError, MootError
from ..agents.personas import Persona
from ..agents.problem import Problem, digest
from ..agents.tasks import Split, TaskSettings, load_problems
from ..agents.trace import Trace
from ..runtime.debates import hold_debates
from ..runtime.docket import Docket
from ..runtime.folder import Stage
from ..runtime.imports import is_imported
from ..runtime.progress import console
from ..runtime.ray_session import keep_ray, ray_session
from ..runtime.run import Run
from ..runtime.shards import Shards
from ..runtime.shared_storage import check_kept, check_shared, check_uploaded
from ..runtime.team import Team
from ..studies.evaluation import evaluate
from ..studies.exams import Exam, distinctly_named, set_exam
from ..studies.methods import TRAINED
from ..trainers.contrasts import (
    Contrast,
    Contrasts,
    agent_contrasts,
    best_debates,
    pair_contrasts,
    prompt_contrasts,
)
from ..trainers.vectors_settings import ContrastSettings
from .model_card import write_model_cards
from .recipe import STAGES, Recipe, StageName
from .terminal import show_debate

if TYPE_CHECKING:
    from ..trainers.sft import Form

Results = dict[str, Any]
_TRAINED_ON = "trained_on.json"
"""The keys of the problems that a training stage saw, which no later evaluation may ask."""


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
        self.team, self.evaluate_on = recipe.team(), evaluate_on
        trained = any(name in stages or run.find(name) for name in ("sft", "grpo"))
        self.trains = trained or self._trains_final_only()
        self.failed: str | None = None
        for task in (evaluate_on,) if evaluate_on else (recipe.task, *recipe.eval.tasks):
            for part in task.parts:
                if part.is_file:
                    check_uploaded(part.source)
        if "eval" in stages and (len(stages) > 1 or self._trains_final_only()):
            self.exams()  # A fault in these must show before hours of training, not after.

    def debate(self) -> Results:
        if (stage := self.run.find("debate")) and is_imported(stage):
            if self.borrow:
                return self.run.finished("debate").result or {}
            if stage.url == self.run.stage("debate").url:
                raise InputError(f"The debates in {self.run} were imported, so none can be added to them.")
        inputs = {"task": self.recipe.task.identity()}
        docket = Docket(
            "debate", self.team, self.problems(self.recipe.task), self.run.stage("debate"), inputs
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

    def sft(self, form: "Form" = "sft") -> Results:
        from ..trainers.sft import train_sft

        recipe, student = self.recipe, self.recipe.base_model
        identity = {"student": student, "sft": recipe.sft.identity(), "debates": self._debates_identity()}

        def train(stage: Stage) -> Results:
            traces, held_out = self._traces(), self._held_out()
            result = train_sft(traces, student, recipe.sft, recipe.train, stage, held_out, recipe.seed, form)
            stage.write_json(_TRAINED_ON, sorted({trace.problem.key for trace in traces} - held_out))
            return result

        return self._once(form, identity, train)

    def grpo(self) -> Results:
        from ..trainers.examples import choose_problems
        from ..trainers.grpo import train_grpo
        from ..trainers.rewards import needs_gold, needs_judges

        recipe, settings = self.recipe, self.recipe.grpo
        model, made_by = self._model(self.run.finished("sft") if settings.start == "sft" else None)
        task = recipe.task if recipe.task.is_file else recipe.task.model_copy(update={"limit": 10**9})
        identity = {"grpo": settings.identity(), "task": recipe.task.identity(), "sft": made_by}
        if needs_judges(settings):
            identity["judges"] = self.team.identity()["judges"]

        def train(stage: Stage) -> Results:
            problems, held_out = self.problems(task), self._held_out()
            result = train_grpo(
                problems(), model, settings, recipe.train, stage, held_out, recipe.seed, self.team
            )
            chosen, _ = choose_problems(problems(), result["problems"], held_out, needs_gold(settings))
            stage.write_json(_TRAINED_ON, sorted({problem.key for problem in chosen}))
            return result

        return self._once("grpo", identity, train)

    def vectors(self) -> Results:
        settings, sft = self.recipe.vectors, self.run.finished("sft") if self.run.find("sft") else None
        groups = [{name: self._contrasts(name, each)} for name, each in settings.contrasts.items()]
        if settings.agents and (self.run.find("debate") or not groups):
            self.run.finished("sft")
            groups.insert(0, agent_contrasts(self.best_debates()))
        if not (names := [name for group in groups for name in group]) or len(set(names)) < len(names):
            raise InputError("vectors.contrasts needs an entry, and none may have an agent's name.")
        return self.extract("vectors", groups, sft).result or {}

    def extract(self, name: str, groups: Sequence[Contrasts], trained: Stage | None) -> Stage:
        """The stage `name`, with vectors from a trained model, or else from the model to be trained."""
        from ..trainers.vectors import extract_vectors

        settings, (model, made_by) = self.recipe.vectors, self._model(trained)
        identity = {"vectors": settings.identity(), "model": made_by, "texts": digest(repr(groups))}
        self._once(name, identity, partial(extract_vectors, groups, model, settings))
        return self.run.finished(name)

    def best_debates(self) -> list[Trace]:
        return best_debates(self._traces(), self.recipe.vectors.debates)

    def sweep(self) -> Results:
        from .sweep_stage import Sweep

        return Sweep(self).study()

    def eval(self) -> list[Results]:
        if self._trains_final_only():
            self.sft("final_only")
        exams = self.exams()
        for exam in exams:
            if exam.trained_on:
                console.print(
                    f"eval: left out {exam.trained_on:,} problems of {exam.name} that were trained on"
                )
        return evaluate(self.run, self.exam_team, exams, self.recipe.eval)

    def scaling(self) -> Results:
        from ..studies.team.scaling import run_scaling

        task = self.recipe.task
        return run_scaling(self.run, self.team, self.problems(task), task.identity(), self.recipe.scaling)

    def _contrasts(self, name: str, contrast: ContrastSettings) -> list[Contrast]:
        """A file's pairs, or the first agent's replies under each of two system prompts."""
        most, task = self.recipe.vectors.debates, contrast.task or self.recipe.task
        if contrast.source:
            return pair_contrasts(contrast.source, most)
        styles = {"positive": contrast.positive, "negative": contrast.negative}
        personas = {side: Persona(side, style or "") for side, style in styles.items()}
        seats = [
            replace(self.team.agents[0], name=side, persona=persona) for side, persona in personas.items()
        ]
        team = self.team.one_round(*seats, layout="classic", samples=1, score=False)
        problems = self.problems(task.model_copy(update={"limit": min(most, task.limit or most)}))
        stage = self.run.stage(f"contrasts/{name}")
        docket = Docket(name, team, problems, stage, {"task": task.identity()})
        docket.open()
        hold_debates(f"vectors ({name})", [docket])
        if not docket.complete:
            raise MootError(f"Some replies for '{name}' failed: see {stage}/failures.json, and run again.")
        return prompt_contrasts(best_debates(_in_order(stage), most), "positive", personas, team.settings)

    def _model(self, trained: Stage | None) -> tuple[str, Any]:
        """A stage's model or else the base model, and what tells it from others after the run has moved."""
        return (f"{trained}/model", trained.result) if trained else (self.recipe.base_model,) * 2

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

    def problems(self, task: TaskSettings) -> Callable[[], Iterator[Problem]]:
        return partial(load_problems, task, "train" if self.trains else "all", self.recipe.seed)

    def _trains_final_only(self) -> bool:
        """That baseline is trained by the evaluation which names it, unless a parent run has it ready."""
        settings, stage = self.recipe.eval, self.run.find("final_only")
        wanted = "final_only" in (settings.methods or ()) and "final_only" not in settings.models
        return wanted and "eval" in self.stages and (self.borrow or not (stage and stage.result))

    def _pools(self, only: TaskSettings | None = None) -> list[tuple[TaskSettings, Split]]:
        """Where evaluation problems come from: each part of the recipe's own task, and then its others."""
        own = [] if only else [part.model_copy(update={"limit": None}) for part in self.recipe.task.parts]
        pools: list[tuple[TaskSettings, Split]] = [(t, "test" if self.trains else _whole(t)) for t in own]
        for task in (only,) if only else self.recipe.eval.tasks:
            pools.append((task, _whole(task)))
        return pools

    def exams(self, limit: int | None = None) -> list[Exam]:
        recipe, stages = self.recipe, filter(None, map(self.run.find, TRAINED.values()))
        seen = {key for stage in stages if stage.exists(_TRAINED_ON) for key in stage.read_json(_TRAINED_ON)}
        pools, own = self._pools(self.evaluate_on), 0 if self.evaluate_on else len(recipe.task.parts)
        exams = [
            set_exam(task, split, limit or task.limit or recipe.eval.limit, recipe.seed, seen)
            for task, split in pools
        ]
        return distinctly_named([replace(exam, is_own=index < own) for index, exam in enumerate(exams)])

    def exam_team(self, exam: Exam) -> Team:
        """The recipe's team, with the worked examples of the exam's task and judges if it needs them."""
        changes = {"samples": self.recipe.eval.samples, "score": exam.metric == "judge"}
        debate = self.recipe.debate.model_copy(update=changes)
        return self.recipe.model_copy(update={"task": exam.task, "debate": debate}).team()

    def _held_out(self) -> set[int]:
        """Every problem that an evaluation could ask, even with a higher limit."""
        return {
            problem.key
            for task, split in self._pools()
            for problem in load_problems(task.model_copy(update={"limit": None}), split, self.recipe.seed)
        }

    def _traces(self) -> list[Trace]:
        return _in_order(self.run.finished("debate"))

    def _debates_identity(self) -> Results:
        result = self.run.finished("debate").result or {}
        return {name: result[name] for name in ("debates", "completion_tokens")}


def _in_order(stage: Stage) -> list[Trace]:
    """A stage's debates in an order that does not depend on which finished first."""
    return sorted(Shards(stage), key=lambda trace: digest(trace.problem.id, trace.sample))


def _whole(task: TaskSettings) -> Split:
    """The split to evaluate on, for a task that nothing was trained on."""
    return "test" if any(part.has_test_split for part in task.parts) else "all"
