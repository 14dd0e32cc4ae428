"""The GRPO stage."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from ....agents.debate.documents import with_documents
from ....agents.debate.personas import INTERNALIZED
from ....agents.digest import Plain, digest
from ....agents.problem import Problem
from ....agents.sections import Section
from ....agents.tasks.sources import MOST_GENERATED
from ....agents.tasks.twins import ProblemSet
from ....runtime.budget.prices import check_prices
from ....runtime.config import Sampling
from ....runtime.scheduler.job import GenerationJob
from ....runtime.scheduler.steps import ComputeStep, GenerationStep, Step
from ....runtime.store.fingerprint import CONTENT, Input, Pending
from ....runtime.store.format_1 import digest_of_each, written_as
from ....runtime.store.stage import StageFolder
from ....runtime.teams.speakers import AgentSpec
from ....runtime.teams.spec import TeamSpec
from ....trainers.distributed.launch import require_even_split
from ....trainers.grpo.agreement import with_verdicts
from ....trainers.grpo.problems import choose_problems, contested
from ....trainers.grpo.rewards import lacks_gold, needs_judges
from ....trainers.grpo.train import GrpoSummary, train_grpo
from ..context import SourceModel, Stage
from ..guard import guard_steps
from ..lesson import Lesson


class GrpoStage(Stage):
    def steps(self) -> Iterator[Step]:
        yield from grpo_steps(Lesson.first(self.context))

    def result(self) -> GrpoSummary:
        return self.run.finished("grpo").result


def grpo_steps(lesson: Lesson) -> Iterator[Step]:
    context, recipe, settings = lesson.context, lesson.context.recipe, lesson.context.recipe.grpo
    require_even_split(settings.problems_per_step * settings.rollouts, "grpo.problems_per_step", recipe.train)
    model = lesson.student("grpo") if settings.start == "sft" else context.model(None)
    held_out = context.splits.held_out_from(lesson.path("grpo"))
    chosen, left_out = choose_problems(_problems(lesson), settings, held_out, settings.screen)
    awaited, made_from = None, []
    by_verdict = settings.without_gold == "verdict" and settings.start == "sft"
    if by_verdict and any(lacks_gold(settings, problem) for problem in chosen):
        awaited, made_from = lesson.awaited, [lesson.path("debate")]
        chosen = chosen if awaited else list(with_verdicts(chosen, lesson.debates(), settings))
    if settings.screen:
        job = _screening(lesson, model, chosen, awaited)
        yield GenerationStep(job.label, [job], "lasting failures")
        awaited, made_from = awaited or job.awaited, [*made_from, job.path]
        if differing := [] if awaited else contested(chosen, job.traces()):
            left_out["rollouts_alike"] = len(chosen) - len(differing)
        chosen = (differing or chosen)[: settings.steps * settings.problems_per_step]
    yield _training(lesson, model, chosen, left_out, awaited, made_from)
    yield from guard_steps(lesson, "grpo")


def _problems(lesson: Lesson) -> Iterator[Problem]:
    """A generation's own come first. The limit of a generated or public task is only for its debates."""
    settings, task = lesson.context.recipe.grpo, lesson.task
    enough = max(settings.screen, settings.steps * settings.problems_per_step) + MOST_GENERATED
    others = lesson.context.splits.for_training(task if task.is_file else task.varied(limit=enough))()
    own = list(lesson.job.problems()) if lesson.job else []
    debated = ProblemSet.of(own)
    return chain(own, (problem for problem in others if problem not in debated))


def _screening(
    lesson: Lesson, model: SourceModel, problems: list[Problem], verdicts: Pending | None
) -> GenerationJob:
    """One group of rollouts for each problem, as the first step would sample it."""
    context, settings = lesson.context, lesson.context.recipe.grpo
    sampling = Sampling(temperature=settings.temperature, max_tokens=settings.first_limit)
    seat = AgentSpec("agent_1", context.recipe.model.embedded(model.path), sampling, INTERNALIZED)
    team = context.team.one_round(seat, samples=settings.rollouts, scored=False)
    section = context.recipe.section_of("seed").plus(
        {"grpo": settings.section_of("temperature", "first_limit")}
    )
    fingerprint = model.fingerprint("model", section, {"verdicts": Input("the verdicts", verdicts)})
    path = lesson.path("screening")
    return GenerationJob(path, team, problems.copy, context.run, path, fingerprint, may_borrow=True)


def _training(
    lesson: Lesson,
    model: SourceModel,
    chosen: list[Problem],
    left_out: Counter[str],
    awaited: Pending | None,
    made_from: list[str],
) -> ComputeStep:
    context, recipe, settings = lesson.context, lesson.context.recipe, lesson.context.recipe.grpo
    team = context.team
    if not team.judges and needs_judges(settings, chosen):
        team = team.varied(judges=(team.default_judge,))

    def train(stage: StageFolder) -> GrpoSummary:
        context.splits.note_trained_on(stage, chosen)
        summary = train_grpo(
            chosen, model.path, settings, recipe.train, stage, ProblemSet(), recipe.seed, team, context.run
        )
        summary["left_out"] |= +left_out
        return summary

    section = Section(
        {"grpo": settings.section(), "task": lesson.task.section(), "seed": recipe.seed}, unused=["task"]
    )
    if needs_judges(settings, chosen):
        section["judges"] = team.section()["judges"]
        check_prices([judge for judge in team.judges if not judge.function], team)
    has_own_code = any(":" in name for name in (settings.reward, *settings.extra_rewards))
    content = awaited or digest([_content(problem, team, has_own_code) for problem in chosen])
    fingerprint = model.fingerprint(
        "sft",
        section,
        {CONTENT: Input("the problems to train on", content)},
        made_from,
        lambda: digest_of_each([written_as("Problem", p) for p in chosen]),
    )
    description = f"trains for {settings.steps} steps of {settings.problems_per_step} problems"
    return ComputeStep(context.run, lesson.path("grpo"), fingerprint, train, description)


def _content(problem: Problem, team: TeamSpec, has_own_code: bool) -> Plain:
    """All of a problem that the model or its reward can see."""
    seen = [*with_documents(problem, team.documents.values()).wording, problem.gold, problem.kind]
    if problem.checker or (has_own_code and problem.extra):
        seen += [problem.checker and problem.checker.version, repr(problem.extra)]
    return tuple(seen)
