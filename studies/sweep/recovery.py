"""Persona recovery: does an agent's vector make a model write as that agent did?"""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np

from ...agents.debate.transcript import untagged
from ...agents.digest import digest
from ...runtime.scheduler.job import GenerationJob
from ...runtime.steering.vectors import Vector
from ...runtime.store.run import Run
from ...runtime.teams.spec import TeamSpec
from ..evaluation.tasks import ROUGES, EvalTask, rouge
from ..stats import Array, Bootstrap, Findings, figures, ratio
from .arms import SweepArm, hold, replies


def random_like(vectors: Mapping[str, Vector], seed: int) -> dict[str, Vector]:
    """Vectors of the same lengths, in random directions."""
    found = {}
    for name, vector in vectors.items():
        values = np.random.default_rng(digest(seed, name) % 2**63).normal(size=vector.values.shape)
        values *= np.linalg.norm(vector.values) / np.linalg.norm(values)
        found[name] = Vector(name, vector.layer, values.astype(np.float32))
    return found


def study_recovery(
    run: Run, team: TeamSpec, exam: EvalTask, arms: Sequence[SweepArm], strengths: list[float]
) -> Findings:
    """`arms` starts with the trained model and the base model, and any others are controls."""
    agents = [seat.name for seat in team.agents if seat.name in arms[0].vectors]
    voices = team.one_round(*team.agents, samples=1, score=False)
    stage = run.stage(f"sweep/agents/{exam.name}")
    real = GenerationJob("the agents", voices, lambda: exam.problems, stage, {"task": exam.task.identity()})
    # Arms on one model share its unsteered replies.
    first = {arm.seat.model.key: arm for arm in reversed(arms)}
    dockets = {
        (arm.name, agent, strength): (arm if strength else first[arm.seat.model.key]).docket(
            run, team, exam, agent, strength, score=False
        )
        for arm, agent, strength in product(arms, agents, strengths)
    }
    hold([real, *dockets.values()])
    said = [{turn.agent: turn.text for turn in trace.rounds[0]} for trace in replies(real)]
    scores = {}
    for key, docket in dockets.items():
        texts = (untagged(trace.turns[0].text) for trace in replies(docket))
        scores[key] = [list(rouge(own[key[1]], text).values()) for own, text in zip(said, texts, strict=True)]
    by_arm = {
        arm.name: np.array([[scores[arm.name, agent, s] for s in strengths] for agent in agents])
        for arm in arms
    }
    cosines = {
        f"{a} and {b}": _cosine(arms[0].vectors[a], arms[0].vectors[b]) for a, b in combinations(agents, 2)
    }
    found = {"study": "recovery", "task": exam.name, "n": len(said), "cosines": cosines}
    return found | summarise(by_arm, agents, strengths)


def summarise(scores: Mapping[str, Array], agents: Sequence[str], strengths: Sequence[float]) -> Findings:
    """Each arm's scores are by agent, strength, problem and ROUGE variant."""
    bootstrap = Bootstrap(next(iter(scores.values())).shape[2])
    curves = {}  # By draw, agent, strength and variant.
    for name, values in scores.items():
        by_problem = np.moveaxis(values, 2, 0)
        curves[name] = bootstrap.mean(by_problem.reshape(len(by_problem), -1)).reshape(
            -1, *by_problem.shape[1:]
        )
    span = strengths[-1] - strengths[0]
    areas = {
        name: np.trapezoid(curve, strengths, axis=2) / span if span else curve[:, :, 0]
        for name, curve in curves.items()
    }
    rows = []
    for name, curve in curves.items():
        area, overall = areas[name].mean(1), curve.mean((1, 3))
        lifts = overall - overall[:, [strengths.index(0)]]
        gains = ratio(area, areas["base"].mean(1)) - 1
        rows.append(
            {
                "arm": name,
                **figures(area=area.mean(1), lift=area.mean(1) - overall[:, strengths.index(0)]),
                **figures(gain=gains.mean(1), gain_rougeL=gains[:, ROUGES.index("rougeL")]),
                "agents": dict(zip(agents, areas[name][0].mean(1).tolist(), strict=True)),
                "curve": [
                    {"strength": s, **figures(rouge=overall[:, i], lift=lifts[:, i])}
                    for i, s in enumerate(strengths)
                ],
            }
        )
    return {"arms": rows}


def _cosine(a: Vector, b: Vector) -> float:
    return float(a.values @ b.values / np.linalg.norm(a.values) / np.linalg.norm(b.values))
