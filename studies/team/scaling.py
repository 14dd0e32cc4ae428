"""The `scaling` stage: the debates that the whole team-size study needs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, fields, replace
from functools import partial
from itertools import product
from typing import Any

from ...agents.debate.protocols import debate
from ...agents.debate.verdicts import judge
from ...agents.digest import digest
from ...agents.errors import InputError
from ...agents.problem import Problem
from ...runtime.scheduler.debates import finish_debates
from ...runtime.scheduler.job import GenerationJob
from ...runtime.store.run import Run
from ...runtime.store.shards import Shards
from ...runtime.store.stage import StageFolder
from ...runtime.teams.spec import TeamSpec
from ..config import ScalingSettings
from ..evaluation.methods import untrained_team
from .arms import FIRST_ROUND, PLAN, STAGE, Arm
from .opening import Opened, from_opening, pooled
from .reading import is_gradable

Problems = Callable[[], Iterable[Problem]]


def run_scaling(
    run: Run, team: TeamSpec, problems: Problems, task: dict[str, Any], settings: ScalingSettings
) -> dict[str, Any]:
    """Draw each condition's first round at the largest size, and then every arm from it."""
    if not (ids := {problem.id for problem in problems() if is_gradable(problem)}):
        raise InputError("The team-size study needs problems with gold answers, and the task has none.")
    teams, arms = dict(_conditions(team, settings)), _arms(settings)

    def docket(condition: str, name: str, team: TeamSpec, problems: Problems) -> GenerationJob:
        stage = run.stage(f"{STAGE}/{condition}/{name}")
        return GenerationJob(f"{name} under {condition}", team, problems, stage, {"task": task})

    def gradable() -> Iterator[Problem]:
        return (problem for problem in problems() if problem.id in ids)

    firsts = {name: docket(name, FIRST_ROUND, copies, gradable) for name, copies in teams.items()}
    later = [
        docket(name, arm.name, _arm_team(arm, first.team, team, settings), partial(_opened, first.stage, ids))
        for name, first in firsts.items()
        for arm in arms
    ]
    for each in (*firsts.values(), *later):  # A refused setting must show before any token is spent.
        each.stage.check(each.identity())
    run.stage(STAGE).write_json(PLAN, {name: list(map(asdict, arms)) for name in teams})
    finish_debates("scaling (first round)", list(firsts.values()), gaps=True)
    finish_debates("scaling (arms)", later, gaps=True)
    return {"conditions": list(teams), "problems": len(ids), "arms": [arm.name for arm in arms]}


def _changed(team: TeamSpec, **settings: Any) -> TeamSpec:
    return replace(team, settings=team.settings.model_copy(update=settings))


def _conditions(team: TeamSpec, settings: ScalingSettings) -> Iterator[tuple[str, TeamSpec]]:
    """For each prompt order and temperature, the largest team of copies, for one round."""
    original, largest = team.agents[0], max(settings.sizes)
    orders = settings.orders or (team.settings.order,)
    for order, temperature in product(orders, settings.temperatures or (original.sampling.temperature,)):
        sampling = original.sampling.model_copy(update={"temperature": temperature})
        seats = tuple(replace(original, name=f"agent_{n + 1}", sampling=sampling) for n in range(largest))
        copies = replace(team, agents=seats, judges=(), protocol=debate, verdict=pooled)
        fixed = {"protocol": "debate", "verdict": "plurality", "samples": 1, "score": False}
        yield f"{order}_{temperature:g}", _changed(copies, agents=largest, rounds=1, order=order, **fixed)


def _arms(settings: ScalingSettings) -> list[Arm]:
    sizes, rounds, arms = sorted(set(settings.sizes)), settings.rounds, []
    if rounds > 1:
        arms += [Arm("debate", n, [n], rounds) for n in sizes]
    if rounds > 1 and settings.controls:
        arms += [Arm("no_peers", sizes[-1], sizes, rounds), *(Arm("single_budget", n, [n], 1) for n in sizes)]
    if settings.judge:
        arms += [Arm("judge", n, [n], 1) for n in sizes if n > 1]
    return arms


def _arm_team(arm: Arm, copies: TeamSpec, original: TeamSpec, settings: ScalingSettings) -> TeamSpec:
    # With the first round's seed, an agent's revision would repeat the random draws of its first reply.
    team = replace(copies, agents=copies.agents[: arm.agents], seed=digest(copies.seed, arm.name))
    if arm.method == "judge":
        if not original.judges:
            raise InputError("scaling.judge needs a judge: add a table such as [judges.picker].")
        team = _changed(team, agents=arm.agents, verdict="judge")
        return replace(team, judges=original.judges, protocol=from_opening, verdict=judge)
    team = _changed(team, agents=arm.agents, rounds=settings.rounds)
    if arm.method == "single_budget":
        return untrained_team(arm.method, team)
    # One run of lone agents stands for every size, so it cannot stop when the largest team agrees.
    team = _changed(team, stop_early=False) if arm.method == "no_peers" else team
    return replace(untrained_team(arm.method, team), protocol=from_opening)


def _opened(first_round: StageFolder, ids: set[str]) -> Iterator[Opened]:
    for trace in Shards(first_round):
        if trace.problem.id in ids:
            given = {field.name: getattr(trace.problem, field.name) for field in fields(Problem)}
            yield Opened(**given, opening=trace.turns)
