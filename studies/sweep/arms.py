"""One model under one set of vectors, and its replies at each strength."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...agents.debate.trace import Trace
from ...runtime.scheduler.debates import by_models, finish_debates
from ...runtime.scheduler.job import GenerationJob
from ...runtime.steering.vectors import Steering, Vector
from ...runtime.store.run import Run
from ...runtime.store.shards import Shards
from ...runtime.teams.spec import AgentSpec, TeamSpec
from ..evaluation.tasks import EvalTask


@dataclass(frozen=True)
class SweepArm:
    name: str
    seat: AgentSpec
    made_by: Any
    """What tells its model from another, even after the run has moved."""
    vectors: Mapping[str, Vector]

    def docket(
        self, run: Run, team: TeamSpec, exam: EvalTask, vector: str, strength: float, score: bool
    ) -> GenerationJob:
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
        return GenerationJob(
            f"{self.name} on {exam.name}", replace(alone, rewriter=None), lambda: exam.problems, stage, inputs
        )


def hold(dockets: Sequence[GenerationJob]) -> None:
    groups = by_models({docket.stage.url: docket for docket in dockets}.values())
    for number, group in enumerate(groups, 1):
        finish_debates(f"sweep (model {number} of {len(groups)})", group)


def replies(docket: GenerationJob) -> list[Trace]:
    """In the order of the problems, so that every docket's pair up."""
    traces = {trace.problem.id: trace for trace in Shards(docket.stage)}
    return [traces[problem.id] for problem in docket.problems()]
