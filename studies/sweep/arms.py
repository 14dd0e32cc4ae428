"""One model under one set of vectors, and its replies at each strength."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...agents.trace import Trace
from ...runtime.debates import by_models, finish_debates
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
    groups = by_models({docket.stage.url: docket for docket in dockets}.values())
    for number, group in enumerate(groups, 1):
        finish_debates(f"sweep (model {number} of {len(groups)})", group)


def replies(docket: Docket) -> list[Trace]:
    """In the order of the problems, so that every docket's pair up."""
    traces = {trace.problem.id: trace for trace in Shards(docket.stage)}
    return [traces[problem.id] for problem in docket.problems()]
