"""The guard: after a training stage, its model meets the one before on problems that neither learned from."""

from collections.abc import Iterator
from typing import Any

from ...agents.digest import digest_of_set
from ...agents.errors import InputError
from ...agents.sections import Section
from ...runtime.config import Sampling
from ...runtime.progress import console
from ...runtime.scheduler.job import GenerationJob, debates_section
from ...runtime.scheduler.steps import ComputeStep, GenerationStep, Step, by_models
from ...runtime.store.fingerprint import CONTENT, Fingerprint, Input
from ...runtime.teams.spec import TeamSpec
from ...studies.evaluation.guard import GuardResult, compare_models, describe_guard
from ...studies.evaluation.methods import own_votes, trained_seat, untrained_team
from ...studies.evaluation.results import attempts_of
from ...studies.evaluation.tasks import EvalTask
from ...trainers.lineage import Training, guard_path
from .context import RunContext
from .eval_teams import lone_model_section, team_for
from .lesson import Lesson


def guard_steps(lesson: Lesson, training: Training) -> Iterator[Step]:
    context, path = lesson.context, lesson.path(training)
    if not ((task := context.splits.guard_task) and lesson.lineage().made_a_model(path)):
        return
    before = lesson.lineage(before=training).final
    team = team_for(context, task).varied(samples=1)
    jobs = {
        "new": _replies_of(context, task, team, path),
        "old": _replies_of(context, task, team, before)
        if before
        else _job(context, task, untrained_team("single", team), "single"),
    }
    if task.metric == "agreement":
        # Always the first team, for a team of students would side with the model that it is made of.
        voters = lesson.voters
        name, first_team = ("votes", own_votes(team, voters)) if voters else ("debate", team)
        jobs["debate"] = _job(context, task, first_team, name)
    for group in by_models(job for job in jobs.values() if job.path not in context.planned):
        yield GenerationStep(group[0].label, group, "lasting failures")

    def compare(_: Any) -> GuardResult:
        attempts = {side: attempts_of(job, task) for side, job in jobs.items()}
        result = compare_models(path, before, attempts, task.metric)
        console.print(f"guard: {describe_guard(result)}")
        return result

    replies = next(filter(None, (job.awaited for job in jobs.values())), None) or digest_of_set(
        (side, trace.content, trace.problem.gold, trace.correct, trace.score)
        for side, job in jobs.items()
        for trace in job.traces()
    )
    fingerprint = Fingerprint(
        Section({"model": path, "against": before, "metric": task.metric}),
        {CONTENT: Input("the replies to compare", replies)},
        [job.path for job in jobs.values()],
    )
    description = f"compares {path} with {before or 'one agent'}"
    yield ComputeStep(context.run, guard_path(path, "comparison"), fingerprint, compare, description)


def _replies_of(context: RunContext, task: EvalTask, team: TeamSpec, path: str) -> GenerationJob:
    if not context.awaited(path) and context.splits.has_learned(context.finished(path), task.problems):
        raise InputError(
            f"The {path} model was trained on problems that the guard would keep back: train it again with "
            "`moot run`, a new --out and --from, or name other problems as guard.task."
        )
    trained = context.model(path)
    model = team.agents[0].model.embedded(trained.path)
    team = team.one_round(trained_seat(team, model, context.recipe.debate.sampling, Sampling(temperature=0)))
    # Any of an earlier run's guard stages may be borrowed, and two models' summaries could be equal.
    section = lone_model_section(team, task).plus({"replies_of": path})
    return _job(context, task, team, path, trained.fingerprint("model", section, {}))


def _job(
    context: RunContext, task: EvalTask, team: TeamSpec, name: str, fingerprint: Fingerprint | None = None
) -> GenerationJob:
    fingerprint = fingerprint or Fingerprint(debates_section(team, task.settings))
    label, path = f"guard ({name})", guard_path(name, "replies")
    return GenerationJob(label, team, lambda: task.problems, context.run, path, fingerprint, may_borrow=True)
