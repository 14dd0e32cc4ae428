"""What a stage knows of its run. While the plan is being made, that includes the work planned so far."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from typing import Any

from rich.console import RenderableType

from ...agents.config import TaskSettings
from ...agents.debate.trace import Trace
from ...agents.errors import InputError
from ...agents.sections import Section
from ...agents.tasks.sources import MOST_GENERATED
from ...runtime.scheduler.job import GenerationJob
from ...runtime.scheduler.steps import Step
from ...runtime.store.decision import Decision
from ...runtime.store.fingerprint import Fingerprint, Input, Pending, weights_digest
from ...runtime.store.run import Run
from ...runtime.store.stage import StageFolder
from ...runtime.teams.spec import TeamSpec
from ...trainers.lineage import Lineage, guard_path
from ..config import Recipe
from .current_rows import CurrentRows
from .splits import DataSplits, without_gold
from .table import STAGES


@dataclass(frozen=True)
class SourceModel:
    """A model that a stage starts from."""

    path: str
    stage: str | None = None
    """The stage that trained it, if any."""
    made_by: Any = None
    """That training's summary, which tells the model from others even after the run has moved."""

    def fingerprint(
        self,
        key: str,
        settings: Section,
        inputs: Mapping[str, Input],
        made_from: Sequence[str] = (),
        content_in_format_1: Callable[[], int] | None = None,
    ) -> Fingerprint:
        """That of a stage which has this model under `key`, beside its other settings and inputs."""
        if self.stage:
            model = {key: Input(f"the {self.stage} model", self.made_by)}
            return Fingerprint(settings, {**model, **inputs}, [self.stage, *made_from], content_in_format_1)
        settings = settings.plus({key: self.path})
        if weights := weights_digest(self.path):
            settings = settings.plus({"weights": weights}, optional=["weights"])
        return Fingerprint(settings, inputs, made_from, content_in_format_1)


class RunContext:
    def __init__(
        self, recipe: Recipe, run: Run, stages: Sequence[str], evaluate_on: TaskSettings | None
    ) -> None:
        """With no `stages`, it does the recipe's."""
        self.recipe, self.run = recipe, run
        self.stages, self.is_whole_run = [n for n in STAGES if n in (stages or recipe.stages)], not stages
        trains = any(e.trains and (name in self.stages or run.has_begun(name)) for name, e in STAGES.items())
        self.trains_final_only = (
            "eval" in self.stages
            and "final_only" in (recipe.eval.methods or ())
            and "final_only" not in recipe.eval.models
        )
        self.splits = DataSplits(recipe, run, trains or self.trains_final_only, evaluate_on)
        self.planned: dict[str, Decision] = {}
        """Empty once the plan is being carried out, when the run folder itself is up to date."""
        self._before_the_plan = cache(run.find)
        self.debate_job: GenerationJob | None = None
        self._debates_read: list[Trace] = []
        self.failures: list[str] = []
        """Failures that later stages can go on without. The command still exits with 1."""

    @cached_property
    def team(self) -> TeamSpec:
        task = self.splits.evaluate_on or self.recipe.task
        return self.recipe.team().for_problems(lambda: islice(self.splits.load(task, "all"), MOST_GENERATED))

    def replaced(self) -> list[str]:
        """The stages whose results the plan so far changes."""
        return [
            d.path
            for d in self.planned.values()
            if d.needs_work or (d.action == "borrow" and d.stage != self._before_the_plan(d.path))
        ]

    def find(self, path: str) -> StageFolder | None:
        if path in self.planned:
            return self.planned[path].stage
        stage, replaced = self.run.find(path), self.replaced()
        return None if stage and replaced and path in self.run.downstream(replaced, self.planned) else stage

    def finished(self, path: str) -> StageFolder:
        """A stage that is finished, or will be in time."""
        stage = self.find(path)
        if stage is None or (path not in self.planned and stage.result is None):
            raise self.run.lacks(path)
        return stage

    def awaited(self, path: str) -> Pending | None:
        decision = self.planned.get(path)
        return Pending(f"{path} would be made anew") if decision and decision.needs_work else None

    def model(self, trained_by: str | None) -> SourceModel:
        """A stage's model, or with None the one that training starts from."""
        if trained_by is None:
            return SourceModel(self.recipe.base_model)
        stage = self.finished(trained_by)
        return SourceModel(f"{stage}/model", trained_by, self.awaited(trained_by) or stage.result)

    def lineage(self, control: bool = False, before: str | None = None) -> Lineage:
        recipe = self.recipe
        guarded = bool(recipe.guard.limit)
        return Lineage(self.find, recipe.generations.count, guarded, self.awaited, control, before)

    def standing_model(self, lineage: Lineage) -> SourceModel:
        """The last that was kept. It is not known while the guard has yet to decide."""
        if path := lineage.undecided:
            raise InputError(
                f"The {path} stage of {self.run} is unfinished, or the guard has yet to compare its model: "
                f"run `moot {path.partition('/')[0]}` first."
            )
        model = self.model(lineage.final or lineage.paths[0])
        comparisons = (self.awaited(guard_path(path, "comparison")) for path in list(lineage.tried)[1:])
        return replace(model, made_by=next(filter(None, comparisons), model.made_by))

    def trained_stages(self, *others: str) -> list[StageFolder]:
        """All that have learned from problems, whether or not their models were kept."""
        paths = ("final_only", *self.lineage().paths, *self.lineage(control=True).paths, *others)
        return list(filter(None, map(self.find, paths)))

    @property
    def awaited_debates(self) -> Pending | None:
        return self.debate_job.awaited if self.debate_job else None

    def debates(self) -> Iterator[Trace]:
        """The run's debates, each once, of the problems as they now stand."""
        if not (self.planned and "sft" in self.stages):
            return self._read_debates()
        # SFT needs them all in memory anyway, so the stages of a plan can share one reading.
        self._debates_read = self._debates_read or list(self._read_debates())
        return iter(self._debates_read)

    def end_planning(self) -> None:
        self.planned, self._debates_read = {}, []

    def _read_debates(self) -> Iterator[Trace]:
        traces = (self.debate_job or self._stored_debates).traces()
        if self.recipe.use_gold:
            return traces
        # Stored debates may have been graded by an earlier run, or by the problem file as it now stands.
        return (replace(trace, problem=without_gold(trace.problem), correct=None) for trace in traces)

    @cached_property
    def _stored_debates(self) -> CurrentRows:
        return CurrentRows(self.finished("debate"), self.splits, self.team)


class Stage(ABC):
    """One stage of a run. It says what work it needs, and the plan decides how much of that is left to do."""

    def __init__(self, context: RunContext) -> None:
        self.context, self.recipe, self.run = context, context.recipe, context.run

    @abstractmethod
    def steps(self) -> Iterator[Step]:
        """Its work, in order. This writes nothing, because it is also called to make the plan.

        When it is called for the work itself, each step is done before the next is asked for.
        """

    @abstractmethod
    def result(self) -> Any:
        """Its summary, as JSON, once the steps are done."""

    @staticmethod
    def display(result: Any) -> list[RenderableType]:
        """What the command prints. With nothing, it prints the summary of its last stage."""
        return []
