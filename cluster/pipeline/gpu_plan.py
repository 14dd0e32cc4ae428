"""What each step of a plan would take of some GPUs. Each step plans itself again when its turn comes."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import get_args

from ...agents.errors import InputError
from ...runtime.blocking import wait_for
from ...runtime.config import ModelSettings
from ...runtime.hosting.access import warn_of_missing_credentials
from ...runtime.hosting.cards import local_cards
from ...runtime.hosting.fitting import GpuUse, nearest_hardware
from ...runtime.hosting.hardware import Hardware
from ...runtime.hosting.placement import Shapes, place
from ...runtime.hosting.shapes import shape_of
from ...runtime.ray_session import ray_session
from ...runtime.scheduler.steps import ComputeStep, Step
from ...trainers.distributed.planning import Workload, beside_judges, plan_training
from ...trainers.grpo.rewards import needs_judges
from ...trainers.lineage import kind_of
from ...trainers.sft.train import SftVariant
from ...trainers.vectors.placing import reader_settings
from .context import RunContext
from .plan import RunPlan


@dataclass(frozen=True)
class ModelWork:
    """A step that has Moot load a model."""

    stage: str
    step: str
    use: Callable[[Hardware], GpuUse]
    """It refuses hardware that the step does not fit."""


def model_work(plan: RunPlan, shapes: Shapes = shape_of) -> list[ModelWork]:
    """The steps that are left to do."""
    context = plan.context
    # A model that is yet to be trained has the shape of the one that training starts from.
    untrained = {f"{decision.stage}/model" for decision in plan.decisions if decision.needs_work}
    known = cache(lambda name: shapes(context.recipe.base_model if name in untrained else name))
    return [
        ModelWork(stage, step.path if isinstance(step, ComputeStep) else step.label, use)
        for stage, steps in plan.steps.items()
        for step in steps
        if any(decision.needs_work for decision in step.decisions) and (use := _use(step, context, known))
    ]


def allocate(work: Sequence[ModelWork], hardware: Hardware) -> dict[ModelWork, GpuUse]:
    """A refusal is that of the first step which does not fit, and says what all of them would."""

    def fits(other: Hardware) -> bool:
        with suppress(InputError):
            return all(each.use(other) for each in work)
        return False

    try:
        return {each: each.use(hardware) for each in work} if hardware.gpus else {}
    except InputError as error:
        nearest = nearest_hardware(hardware, fits)
        if all(each in str(error) for each in nearest):
            raise
        raise InputError(f"{error} Every stage would fit {', or '.join(nearest)}.") from None


def check_gpus(plan: RunPlan) -> None:
    """Wait for the GPUs that the recipe demands, and refuse any step that would not fit them."""
    might_have_gpus = "RAY_ADDRESS" in os.environ or plan.context.recipe.gpus or local_cards()
    if might_have_gpus and (work := model_work(plan)):
        with ray_session():
            hardware = wait_for(Hardware.of_cluster().ready())
            warn_of_missing_credentials()
        allocate(work, hardware)


def _use(step: Step, context: RunContext, shapes: Shapes) -> Callable[[Hardware], GpuUse] | None:
    recipe = context.recipe
    if not isinstance(step, ComputeStep):
        jobs = (job for job in step.jobs if job.decision.needs_work and not job.reuse)
        models = [seat.model for job in jobs for seat in job.team.speakers if not seat.model.url]
        return (lambda hardware: place(models, hardware, shapes).use) if models else None
    student, kind = recipe.base_model, kind_of(step.path)
    if "vectors" in step.path.split("/"):
        reader = reader_settings(student, recipe.vectors.workers)
        return lambda hardware: place([reader], hardware, shapes, read=True).use
    if kind not in (*get_args(SftVariant), "dpo", "grpo"):
        return None

    workload = cache(lambda: _workload(kind, context))

    def training(hardware: Hardware) -> GpuUse:
        work, judges = workload()
        left = beside_judges(hardware, judges, shapes)
        use = plan_training(student, recipe.train, work, shapes(student), left).use
        if not left.gpus_taken:
            return use
        theirs = place(judges, hardware.beside(use.gpus), shapes).use
        peak = use.gb_per_gpu and theirs.gb_per_gpu and max(use.gb_per_gpu, theirs.gb_per_gpu)
        return GpuUse(use.gpus + theirs.gpus, peak, f"{use.layout}; to judge, {theirs.layout}")

    return training


def _workload(kind: str, context: RunContext) -> tuple[Workload, Sequence[ModelSettings]]:
    """With the models that judge its rollouts."""
    recipe, team = context.recipe, context.team
    if kind == "dpo":
        return Workload.of_dpo(recipe.dpo, recipe.sft), ()
    if kind != "grpo":
        return Workload.of_sft(recipe.sft), ()
    wanted = recipe.grpo.steps * recipe.grpo.problems_per_step
    problems = list(islice(context.splits.for_training(recipe.task)(), wanted))
    judges = (team.judges or (team.default_judge,)) if needs_judges(recipe.grpo, problems) else ()
    return Workload.of_grpo(recipe.grpo, problems), [judge.model for judge in judges if not judge.function]
