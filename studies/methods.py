"""The methods that an evaluation compares. Each is a team, so one scheduler runs them all."""

from dataclasses import replace
from typing import Any

from ..agents.personas import INTERNALIZED
from ..agents.protocols import debate
from ..agents.verdicts import plurality
from ..runtime.debate_settings import Sampling
from ..runtime.model_settings import ModelSettings
from ..runtime.team import AgentSeat, Team

TRAINED = {"sft": "sft", "internalized": "grpo"}
"""The stage whose model each trained method uses."""


def _one_round(team: Team, agents: tuple[AgentSeat, ...]) -> Team:
    changes: dict[str, Any] = {
        "protocol": "debate",
        "verdict": "plurality",
        "rounds": 1,
        "agents": len(agents),
    }
    settings = team.settings.model_copy(update=changes)
    return replace(team, agents=agents, judges=(), settings=settings, protocol=debate, verdict=plurality)


def untrained_team(method: str, team: Team) -> Team:
    """`single` is the first agent alone, and `vote` the plurality of the first round."""
    if method == "debate":
        return team
    return _one_round(team, team.agents[:1] if method == "single" else team.agents)


def trained_team(team: Team, model: ModelSettings, sampling: Sampling | None) -> Team:
    """One model that gets the bare question and may write as much as a whole debate."""
    whole = team.settings.rounds * sum(seat.sampling.max_tokens + 8 for seat in team.agents) + 32
    sampling = team.settings.sampling.model_copy(update={"max_tokens": whole, "stop": ()}).updated(sampling)
    return _one_round(team, (AgentSeat("agent_1", model, sampling, INTERNALIZED),))
