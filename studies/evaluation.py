"""Comparing methods on held-out problems."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..agents.errors import InputError, MootError
from ..agents.problem import Problem
from ..runtime.debates import hold_debates
from ..runtime.docket import Docket
from ..runtime.run import Run
from ..runtime.shards import Shards
from ..runtime.team import Team
from .eval_settings import EvalSettings
from .methods import TRAINED, trained_team, untrained_team
from .summary import summarise


@dataclass(frozen=True)
class Exam:
    """One task's evaluation problems."""

    name: str
    problems: Callable[[], Iterable[Problem]]
    identity: dict[str, Any]


def evaluate(run: Run, team: Team, exams: Sequence[Exam], settings: EvalSettings) -> list[dict[str, Any]]:
    """Do what is left of each method on each task, and write `eval/summary.json`."""
    methods = settings.methods or (
        "single",
        "debate",
        *(m for m, stage in TRAINED.items() if run.find(stage)),
    )
    team = replace(
        team, settings=team.settings.model_copy(update={"samples": settings.samples, "score": False})
    )
    wanted = {exam.name: _graded_ids(exam) for exam in exams}
    dockets = {
        (exam.name, method): _docket(run, team, exam, method, settings)
        for exam in exams
        for method in methods
    }
    # Methods on the same models share loaded copies, and each group frees its memory for the next.
    groups: dict[frozenset[str], list[tuple[str, Docket]]] = {}
    for (_, method), docket in dockets.items():
        docket.open()
        groups.setdefault(frozenset(s.model.key for s in docket.team.speakers), []).append((method, docket))
    for group in groups.values():
        names = ", ".join(dict.fromkeys(method for method, _ in group))
        hold_debates(f"eval ({names})", [docket for _, docket in group])
    rows = _rows(dockets, wanted, settings.samples)
    run.stage("eval").write_json("summary.json", rows)
    if left := sum(docket.left for docket in dockets.values()):
        reasons = [failure["error"] for docket in dockets.values() for failure in docket.failures]
        raise MootError(
            f"{left} evaluation debates are not done, so {run}/eval/summary.json covers only the rest. "
            f"{reasons[0] if reasons else 'Run again to resume.'}"
        )
    return rows


def _graded_ids(exam: Exam) -> set[str]:
    ids = set()
    for problem in exam.problems():
        if problem.gold is None:
            raise InputError(f"Problem '{problem.id}' of {exam.name} has no answer to evaluate against.")
        ids.add(problem.id)
    return ids


def _docket(run: Run, team: Team, exam: Exam, method: str, settings: EvalSettings) -> Docket:
    inputs = {"task": exam.identity}
    if method in TRAINED:
        stage = run.finished(TRAINED[method])
        model = team.agents[0].model.embedded(f"{stage}/model")
        team = trained_team(team, model, settings.trained)
        # The model is known by the training that made it, so that the run folder can move.
        inputs |= {"agents": {"sampling": team.agents[0].sampling.identity()}, TRAINED[method]: stage.result}
    else:
        team = untrained_team(method, team)
    return Docket(
        f"{method} on {exam.name}", team, exam.problems, run.stage(f"eval/{exam.name}/{method}"), inputs
    )


def _rows(
    dockets: Mapping[tuple[str, str], Docket], wanted: Mapping[str, set[str]], samples: int
) -> list[dict[str, Any]]:
    rows = []
    for (task, method), docket in dockets.items():
        if traces := [t for t in Shards(docket.stage) if t.problem.id in wanted[task] and t.sample < samples]:
            rows.append(summarise(task, method, traces))
    return rows
