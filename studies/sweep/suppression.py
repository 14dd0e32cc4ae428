"""Suppression: how far steering removes one agent's trait, and what that costs."""

from collections.abc import Mapping, Sequence
from itertools import chain, product

import numpy as np

from ...agents.debate.prompts import messages
from ...runtime.progress import console
from ...runtime.scheduler.job import GenerationJob
from ...runtime.store.run import Run
from ...runtime.teams.spec import TeamSpec
from ...trainers.vectors.contrasts import ReplyInContext
from ...trainers.vectors.readers import readers
from ..config import SweepSettings
from ..evaluation.summary import unseen_share
from ..evaluation.tasks import EvalTask, marks
from ..stats import Array, Bootstrap, Findings, figures, ratio
from .arms import SweepArm, hold, replies

_LOSSES = "losses.json"
_CHUNK = 128


def study_suppression(
    run: Run,
    team: TeamSpec,
    exam: EvalTask,
    probes: EvalTask,
    arms: Sequence[SweepArm],
    settings: SweepSettings,
) -> Findings:
    """The trait is scored on `probes`, and accuracy and perplexity on `exam`, which may be the same."""
    agent, strengths = settings.suppress or "", settings.grid
    dockets = {
        (arm.name, strength, task.name): arm.docket(run, team, task, agent, strength, score=task is probes)
        for arm, strength, task in product(arms, strengths, (exam, probes))
    }
    hold(list(dockets.values()))
    rows = []
    for arm in arms:
        tasks = {strength: dockets[arm.name, strength, exam.name] for strength in strengths}
        _measure_losses(arm, list(tasks.values()))
        measures = {
            strength: {
                "trait": np.array(
                    [t.score for t in replies(dockets[arm.name, strength, probes.name])], float
                ),
                "right": np.array([marks(t, exam.metric).get("accuracy") for t in replies(task)], float),
                "losses": _stored_losses(task),
            }
            for strength, task in tasks.items()
        }
        rows.append({"arm": arm.name, **summarise(measures, settings.cut)})
    sizes = {"n": len(exam.problems), "probes": len(probes.problems)}
    return {
        "study": "suppression",
        "agent": agent,
        "task": exam.name,
        **sizes,
        "cut": settings.cut,
        "arms": rows,
    }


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


def _stored_losses(docket: GenerationJob) -> Array:
    losses = docket.stage.read_json(_LOSSES)
    return np.array([losses[problem.id] for problem in docket.problems()])


def _measure_losses(arm: SweepArm, dockets: Sequence[GenerationJob]) -> None:
    """Store how unlikely the unsteered model finds each steered reply."""

    def measured(docket: GenerationJob) -> bool:
        known = docket.stage.read_json(_LOSSES) if docket.stage.exists(_LOSSES) else {}
        return all(problem.id in known for problem in docket.problems())

    if not (left := [docket for docket in dockets if not measured(docket)]):
        return
    seat, rules = arm.seat, left[0].team.settings
    said = [[(trace.problem, trace.turns[0].text) for trace in replies(docket)] for docket in left]
    distinct = list(dict.fromkeys(chain(*said)))  # Nearby strengths often give the same reply.
    texts = [
        ReplyInContext(messages(seat.name, seat.persona, problem, [], rules), reply)
        for problem, reply in distinct
    ]
    chunks = [(texts[start : start + _CHUNK],) for start in range(0, len(texts), _CHUNK)]
    console.print(f"sweep: the perplexity of {len(texts):,} replies of {arm.name}")
    with readers(seat.model.name, len(chunks), dtype=seat.model.dtype) as team:
        losses = dict(zip(distinct, chain(*team.map("losses", chunks)), strict=True))
    for docket, pairs in zip(left, said, strict=True):
        docket.stage.write_json(_LOSSES, {problem.id: losses[problem, reply] for problem, reply in pairs})
