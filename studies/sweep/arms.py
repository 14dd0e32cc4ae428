"""One model under one set of vectors, and its replies at each strength."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...agents.errors import MootError
from ...agents.trace import Trace
from ...runtime.debates import hold_debates
from ...runtime.docket import Docket
from ...runtime.run import Run
from ...runtime.shards import Shards
from ...runtime.steering import Steering, Vector
from ...runtime.team import AgentSeat, Team
from ..exams import Exam


@dataclass(frozen=True)
class Arm:
    name: str
    seat: AgentSeat
    made_by: Any
    """What tells its model from another, even after the run has moved."""
    vectors: Mapping[str, Vector]

    def docket(self, run: Run, team: Team, exam: Exam, vector: str, strength: float, score: bool) -> Docket:
        steering = Steering(((self.vectors[vector], strength),)) if strength else None
        seat, setting = (
            replace(self.seat, steering=steering),
            f"{vector}{strength:+g}" if strength else "plain",
        )
        inputs = {
            "task": exam.task.identity(),
            "agents": {"sampling": seat.sampling.identity(), "style": seat.persona.style},
            "model": self.made_by,
            "steering": steering and steering.salt,
        }
        stage = run.stage(f"sweep/{self.name}/{exam.name}_{setting}")
        alone = team.one_round(seat, samples=1, score=score, anonymity="off", reveal=())
        return Docket(
            f"{self.name} on {exam.name}", replace(alone, rewriter=None), lambda: exam.problems, stage, inputs
        )


def hold(dockets: Sequence[Docket]) -> None:
    """One model at a time, so that each frees its memory for the next."""
    groups: dict[str, dict[str, Docket]] = {}
    for docket in dockets:
        groups.setdefault(docket.team.agents[0].model.key, {})[docket.stage.url] = docket
    for number, group in enumerate(groups.values(), 1):
        for docket in group.values():
            docket.open()
        hold_debates(f"sweep (model {number} of {len(groups)})", list(group.values()))
        if unfinished := next((docket for docket in group.values() if docket.left), None):
            cause = unfinished.failures[0]["error"] if unfinished.failures else "Run again to resume."
            raise MootError(f"The sweep of {unfinished.label} is not done. {cause}")


def replies(docket: Docket) -> list[Trace]:
    """In the order of the problems, so that every docket's pair up."""
    traces = {trace.problem.id: trace for trace in Shards(docket.stage)}
    return [traces[problem.id] for problem in docket.problems()]
