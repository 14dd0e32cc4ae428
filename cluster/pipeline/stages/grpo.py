"""The GRPO stage."""

from collections.abc import Iterator

from ....agents.debate.documents import with_documents
from ....agents.digest import Plain, digest
from ....agents.problem import Problem
from ....agents.sections import Section
from ....agents.tasks.sources import MOST_GENERATED
from ....runtime.budget.prices import check_prices
from ....runtime.scheduler.steps import ComputeStep, Step
from ....runtime.store.fingerprint import CONTENT, Input
from ....runtime.store.format_1 import digest_of_each, written_as
from ....runtime.store.stage import StageFolder
from ....runtime.teams.spec import TeamSpec
from ....trainers.distributed.launch import require_even_split
from ....trainers.grpo.problems import choose_problems
from ....trainers.grpo.rewards import needs_judges
from ....trainers.grpo.train import GrpoSummary, train_grpo
from ..context import Stage


class GrpoStage(Stage):
    def steps(self) -> Iterator[Step]:
        context, recipe, settings = self.context, self.recipe, self.recipe.grpo
        require_even_split(
            settings.problems_per_step * settings.rollouts, "grpo.problems_per_step", recipe.train
        )
        model = context.model("sft" if settings.start == "sft" else None)
        # The limit of a generated or public task is for its debates, and GRPO goes on to new problems.
        enough = settings.steps * settings.problems_per_step + MOST_GENERATED
        task = recipe.task if recipe.task.is_file else recipe.task.varied(limit=enough)
        problems, held_out = context.splits.for_training(task), context.splits.held_out_from("grpo")
        chosen, _ = choose_problems(problems(), settings, held_out)

        team = context.team
        if not team.judges and needs_judges(settings, chosen):
            team = team.varied(judges=(team.default_judge,))

        def train(stage: StageFolder) -> GrpoSummary:
            context.splits.note_trained_on(stage, chosen)
            return train_grpo(
                problems(), model.path, settings, recipe.train, stage, held_out, recipe.seed, team, self.run
            )

        section = Section(
            {"grpo": settings.section(), "task": recipe.task.section(), "seed": recipe.seed}, unused=["task"]
        )
        if needs_judges(settings, chosen):
            section["judges"] = team.section()["judges"]
            check_prices([judge for judge in team.judges if not judge.function], team)
        has_own_code = any(":" in name for name in (settings.reward, *settings.extra_rewards))
        content = digest([_content(problem, team, has_own_code) for problem in chosen])
        fingerprint = model.fingerprint(
            "sft",
            section,
            {CONTENT: Input("the problems to train on", content)},
            content_in_format_1=lambda: digest_of_each([written_as("Problem", p) for p in chosen]),
        )
        description = f"trains for {settings.steps} steps of {settings.problems_per_step} problems"
        yield ComputeStep(self.run, "grpo", fingerprint, train, description)

    def result(self) -> GrpoSummary:
        return self.run.finished("grpo").result


def _content(problem: Problem, team: TeamSpec, has_own_code: bool) -> Plain:
    """All of a problem that the model or its reward can see."""
    seen = [*with_documents(problem, team.documents.values()).wording, problem.gold, problem.kind]
    if problem.checker or (has_own_code and problem.extra):
        seen += [problem.checker and problem.checker.version, repr(problem.extra)]
    return tuple(seen)
