"""Suppression: how far steering removes one agent's trait, and what that costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...agents.debate.trace import Trace
from ..evaluation.summary import unseen_share
from ..evaluation.tasks import EvalTask, marks
from ..stats import Array, Bootstrap, Findings, figures, ratio


@dataclass(frozen=True)
class SteeredReplies:
    """What one arm wrote at one strength."""

    probes: Sequence[Trace]
    """The replies in which the judges scored the trait."""
    answers: Sequence[Trace]
    """The replies to the task, for accuracy."""
    losses: Sequence[tuple[float, int]]
    """For each of those, its negative log probability under the unsteered model, and its tokens."""


def study_suppression(
    agent: str, task: EvalTask, arms: Mapping[str, Mapping[float, SteeredReplies]], cut: float
) -> Findings:
    """`arms` has each arm's replies by strength."""

    def measures(replies: SteeredReplies) -> dict[str, Array]:
        return {
            "trait": np.array([trace.score for trace in replies.probes], float),
            "right": np.array([marks(t, task.metric).get("accuracy") for t in replies.answers], float),
            "losses": np.array(replies.losses),
        }

    rows = [
        {"arm": arm, **summarise({strength: measures(each) for strength, each in replies.items()}, cut)}
        for arm, replies in arms.items()
    ]
    sizes = {"n": len(task.problems), "probes": len(next(iter(arms.values()))[0].probes)}
    return {"study": "suppression", "agent": agent, "task": task.name, **sizes, "cut": cut, "arms": rows}


def summarise(measures: Mapping[float, Mapping[str, Array]], wanted: float) -> Findings:
    """One arm's curve, and the weakest strength that cuts the trait by the `wanted` share, if any does."""
    plain = measures[0]
    probes, problems = Bootstrap(len(plain["trait"])), Bootstrap(len(plain["right"]))
    curve = []
    for strength, found in measures.items():
        trait, accuracy = probes.mean(found["trait"]), problems.mean(found["right"])
        loss, tokens = problems.sum(found["losses"]).T
        point = figures(
            trait=100 * trait,
            cut=1 - ratio(trait, probes.mean(plain["trait"])),
            accuracy=accuracy,
            accuracy_change=accuracy - problems.mean(plain["right"]),
            perplexity=np.exp(ratio(loss, tokens)),
        )
        if strength and np.array_equal(found["right"], plain["right"]):
            point["accuracy_change_interval"] = [sign * unseen_share(len(plain["right"])) for sign in (-1, 1)]
        curve.append({"strength": strength, "unscored": int(np.isnan(found["trait"]).sum()), **point})
    enough = [point["strength"] for point in curve if (point["cut"] or 0) >= wanted]
    return {
        "recommended": max((strength for strength in enough if strength < 0), default=None),
        "curve": curve,
    }
