"""The teams that answer an evaluation task."""

from ...agents.debate.judge import OPEN_RUBRIC
from ...agents.sections import Section
from ...runtime.config import JudgeSettings
from ...runtime.scheduler.job import debates_section
from ...runtime.teams.spec import TeamSpec
from ...studies.evaluation.tasks import EvalTask
from ..config import Recipe
from .context import RunContext


def team_for(context: RunContext, task: EvalTask, recipe: Recipe | None = None) -> TeamSpec:
    """The recipe's team, with the worked examples of an evaluation task, and judges if it needs them."""
    recipe = recipe or context.recipe
    debate = recipe.debate.varied(samples=recipe.eval.samples, score=task.metric == "judge")
    recipe = recipe.varied(task=task.settings, debate=debate)
    if debate.score and not context.team.judges and context.run.first_format > 1:
        recipe = recipe.varied(judges={"judge": JudgeSettings(rubric=OPEN_RUBRIC)})
    return recipe.team().for_problems(lambda: task.problems)


def lone_model_section(team: TeamSpec, task: EvalTask) -> Section:
    """For a team of one whose model is an input of the stage, and so is not known by its path."""
    seat = team.agents[0]
    added = {"dtype": seat.model.dtype, "style": seat.persona.style, "examples": seat.persona.examples}
    agent = Section({"sampling": seat.sampling.section(), **added}, optional=added)
    return debates_section(team, task.settings).plus({"agents": agent})
