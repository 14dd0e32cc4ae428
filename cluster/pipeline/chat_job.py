"""Asking one model general prompts, as a user would."""

from collections.abc import Sequence

from ...agents.debate.personas import INTERNALIZED
from ...agents.problem import Problem
from ...runtime.config import Sampling
from ...runtime.scheduler.job import GenerationJob
from ...runtime.teams.speakers import AgentSpec
from .context import RunContext, SourceModel


def chat_job(
    context: RunContext, source: SourceModel, problems: Sequence[Problem], path: str
) -> GenerationJob:
    """Each conversation as it is, with no persona, and the likeliest reply."""
    recipe = context.recipe
    sampling = Sampling(temperature=0, max_tokens=recipe.chat.max_tokens, thinking=False)
    seat = AgentSpec("agent_1", recipe.model.embedded(source.path), sampling, INTERNALIZED)
    team = context.team.one_round(seat, samples=1, scored=False, documents={}, anonymity="off", reveal=())
    settings = recipe.model.section_of("dtype").plus({"chat": recipe.chat.section_of("max_tokens")})
    fingerprint = source.fingerprint("model", settings, {})
    return GenerationJob(path, team, lambda: problems, context.run, path, fingerprint, may_borrow=True)
