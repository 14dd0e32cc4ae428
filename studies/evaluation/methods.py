"""The methods that an evaluation compares. Each is a team, so one scheduler runs them all."""

from dataclasses import replace
from typing import Any

from ...agents.debate.personas import INTERNALIZED
from ...runtime.config import ModelSettings, Sampling
from ...runtime.teams.speakers import AgentSpec
from ...runtime.teams.spec import TeamSpec

TRAINED = {"final_only": "final_only", "sft": "sft", "internalized": "grpo", "self_trained": "self_trained"}
"""The stage that each trained method is known by. The last two use the model that a `Lineage` ends with."""


def _budget(team: TeamSpec) -> int:
    """The most tokens that a whole debate may write."""
    return team.rules.rounds * sum(seat.sampling.max_tokens for seat in team.agents)


def _with_limit(sampling: Sampling, tokens: int, team: TeamSpec, **others: Any) -> Sampling:
    """A limit that follows from the agents' is binding only if the user set theirs."""
    vary = sampling.varied if any(seat.has_own_limit for seat in team.agents) else sampling.with_defaults
    return vary(max_tokens=tokens, **others)


def untrained_team(method: str, team: TeamSpec) -> TeamSpec:
    first = team.agents[0]
    match method:
        case "single":
            return team.one_round(first)
        case "vote":
            return team.one_round(*team.agents)
        case "single_budget":  # A higher limit alone would change nothing, so the agent is told to use it.
            persona = first.persona.also_told("Take your time: solve it in several ways and compare them.")
            sampling = _with_limit(first.sampling, _budget(team), team)
            return team.one_round(replace(first, persona=persona, sampling=sampling))
        case "adaptive":
            return team.one_round(*team.agents, protocol="adaptive")
        case "cascade":
            return team.varied(protocol="cascade")
        case "no_peers":
            return team.varied(peers="none")
    return team


def own_votes(team: TeamSpec, voters: int) -> TeamSpec:
    """The first agent, sampled several times, with a vote."""
    first, names = team.agents[0], [f"agent_{number + 1}" for number in range(voters)]
    documents = dict.fromkeys(names, team.documents[first.name]) if first.name in team.documents else {}
    return team.one_round(*(replace(first, name=name) for name in names), documents=documents)


def room_for_a_debate(sampling: Sampling, team: TeamSpec, **others: Any) -> Sampling:
    """With a limit that lets one reply hold a whole debate and its tags."""
    whole = _budget(team) + 8 * team.rules.rounds * len(team.agents) + 32
    return _with_limit(sampling, whole, team, **others)


def trained_seat(team: TeamSpec, model: ModelSettings, usual: Sampling, own: Sampling | None) -> AgentSpec:
    """One model that gets the bare question and may write as much as a whole debate, with its tags."""
    return AgentSpec("agent_1", model, room_for_a_debate(usual, team, stop=()).updated(own), INTERNALIZED)


def in_debate(method: str, team: TeamSpec) -> bool:
    """Whether a method's replies can be had for nothing, as the opening of the team's debates."""
    return method in ("single", "vote") and team.rules.protocol == "debate" and not team.scored
