"""The methods that an evaluation compares. Each is a team, so one scheduler runs them all."""

from dataclasses import replace

from ...agents.debate.adaptive import adaptive
from ...agents.debate.personas import INTERNALIZED
from ...runtime.config import ModelSettings, Sampling
from ...runtime.teams.spec import AgentSpec, TeamSpec

TRAINED = {"final_only": "final_only", "sft": "sft", "internalized": "grpo"}
"""The stage whose model each trained method uses."""
FIRST_ROUND = ("single", "vote")
"""The methods that the first round of a debate already holds."""


def _budget(team: TeamSpec) -> int:
    """The most tokens that a whole debate may write."""
    return team.settings.rounds * sum(seat.sampling.max_tokens for seat in team.agents)


def untrained_team(method: str, team: TeamSpec) -> TeamSpec:
    first = team.agents[0]
    match method:
        case "single":
            return team.one_round(first)
        case "vote":
            return team.one_round(*team.agents)
        case "single_budget":  # A higher limit alone would change nothing, so the agent is told to use it.
            style = f"{first.persona.style} Take your time: solve it in several ways and compare them."
            sampling = first.sampling.model_copy(update={"max_tokens": _budget(team)})
            alone = replace(first, persona=replace(first.persona, style=style), sampling=sampling)
            return team.one_round(alone)
        case "adaptive":
            vote = team.one_round(*team.agents)
            settings = vote.settings.model_copy(update={"protocol": "adaptive"})
            return replace(vote, settings=settings, protocol=adaptive)
        case "no_peers":
            return replace(team, settings=team.settings.model_copy(update={"peers": "none"}))
    return team


def trained_team(team: TeamSpec, model: ModelSettings, sampling: Sampling | None) -> TeamSpec:
    """One model that gets the bare question and may write as much as a whole debate, with its tags."""
    whole = _budget(team) + 8 * team.settings.rounds * len(team.agents) + 32
    sampling = team.settings.sampling.model_copy(update={"max_tokens": whole, "stop": ()}).updated(sampling)
    return team.one_round(AgentSpec("agent_1", model, sampling, INTERNALIZED))
