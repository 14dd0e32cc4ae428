"""The teams that the whole team-size study needs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from ...agents.digest import digest
from ...agents.errors import InputError
from ...agents.plugins import FunctionRef
from ...runtime.teams.spec import TeamSpec
from ..config import ScalingSettings
from ..evaluation.methods import untrained_team
from .arms import Arm
from .opening import from_opening

_FROM_OPENING = FunctionRef.of("debate", from_opening)


def first_round_teams(team: TeamSpec, settings: ScalingSettings) -> Iterator[tuple[str, TeamSpec]]:
    """For each prompt order and temperature, the largest team of copies, for one round."""
    original, largest = team.agents[0], max(settings.sizes)
    orders = settings.orders or (team.rules.order,)
    for order, temperature in product(orders, settings.temperatures or (original.sampling.temperature,)):
        sampling = original.sampling.varied(temperature=temperature)
        seats = (replace(original, name=f"agent_{n + 1}", sampling=sampling) for n in range(largest))
        yield f"{order}_{temperature:g}", team.one_round(*seats, order=order, samples=1, scored=False)


def arms_of(settings: ScalingSettings) -> list[Arm]:
    sizes, rounds, arms = sorted(set(settings.sizes)), settings.rounds, []
    if rounds > 1:
        arms += [Arm("debate", n, [n], rounds) for n in sizes]
    if rounds > 1 and settings.controls:
        arms += [Arm("no_peers", sizes[-1], sizes, rounds), *(Arm("single_budget", n, [n], 1) for n in sizes)]
    if settings.judge:
        arms += [Arm("judge", n, [n], 1) for n in sizes if n > 1]
    return arms


def arm_team(arm: Arm, copies: TeamSpec, settings: ScalingSettings) -> TeamSpec:
    # With the first round's seed, an agent's revision would repeat the random draws of its first reply.
    team = copies.varied(agents=copies.agents[: arm.agents], seed=digest(copies.seed, arm.name))
    if arm.method == "judge":
        if not team.judges:
            raise InputError("scaling.judge needs a judge: add a table such as [judges.picker].")
        return team.varied(protocol=_FROM_OPENING, verdict="judge")
    team = untrained_team(arm.method, team.varied(rounds=settings.rounds))
    if arm.method == "single_budget":
        return team
    # One run of lone agents stands for every size, so it cannot stop when the largest team agrees.
    stop_early = team.rules.stop_early and arm.method != "no_peers"
    return team.varied(protocol=_FROM_OPENING, stop_early=stop_early)
