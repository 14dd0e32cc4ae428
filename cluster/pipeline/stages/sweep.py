"""The sweep stage: getting each arm's model and vectors ready, and then the study."""

from dataclasses import replace
from functools import cached_property
from io import BytesIO
from random import Random
from typing import TYPE_CHECKING

from ....agents.debate.trace import Trace
from ....agents.errors import InputError, suggest
from ....runtime.config import Sampling
from ....runtime.engines.model_files import local_model
from ....runtime.steering.files import load_vectors
from ....runtime.store.stage import StageFolder
from ....runtime.teams.spec import AgentSpec
from ....studies.evaluation.methods import trained_team
from ....studies.evaluation.tasks import EvalTask
from ....studies.plots import write
from ....studies.stats import Findings
from ....studies.sweep.arms import SweepArm
from ....studies.sweep.display import sweep_figure
from ....studies.sweep.recovery import random_like, study_recovery
from ....studies.sweep.suppression import study_suppression
from ....trainers.vectors.contrasts import agent_contrasts, prompt_contrasts
from .vectors import Vectors

if TYPE_CHECKING:
    from ..run import Pipeline


class Sweep:
    def __init__(self, pipeline: "Pipeline") -> None:
        self.pipeline, self.run, self.recipe = pipeline, pipeline.run, pipeline.recipe
        self.settings, self.sft = pipeline.recipe.sweep, pipeline.run.finished("sft")
        self.vectors = Vectors(pipeline)
        self.exams = {exam.name: exam for exam in pipeline.splits.exams(self.settings.limit)}
        self.exam = next(iter(self.exams.values()))
        self.team, self.base = pipeline.splits.exam_team(self.exam), self.recipe.base_model

    def study(self) -> Findings:
        stage = self.run.finished("grpo") if self.run.find("grpo") else self.sft
        trained = self._arm("internalized", stage, self.run.finished("vectors"))
        found = self._suppression(trained) if self.settings.suppress else self._recovery(trained)
        write(sweep_figure(found), picture := BytesIO(), "svg")
        self.run.write(f"sweep/{found['study']}.svg", picture.getvalue())
        self.run.write_json(f"sweep/{found['study']}.json", found)
        return found

    def _recovery(self, trained: SweepArm) -> Findings:
        pipeline, controls = self.pipeline, self.settings.controls
        if not any(seat.name in trained.vectors for seat in self.team.agents):
            raise InputError(
                f"{self.run} has no agent vectors to sweep: extract them with vectors.agents on."
            )
        arms = [trained, SweepArm("base", self._seat(self.base), self.base, trained.vectors)]
        if "random" in controls:
            arms.append(
                replace(trained, name="random", vectors=random_like(trained.vectors, self.recipe.seed))
            )
        if "shuffled" in controls:
            dealt = agent_contrasts(self._debates, shuffle=Random(self.recipe.seed))
            stage = self.vectors.extract("sweep/vectors/shuffled", [dealt], self.sft)
            vectors = load_vectors(stage, local_model(f"{self.sft}/model"))
            arms.append(replace(trained, name="shuffled", vectors=vectors))
        if "untagged" in controls:
            pipeline.sft("untagged")
            model, bare = self.run.finished("untagged"), agent_contrasts(self._debates, tags=False)
            arms.append(
                self._arm("untagged", model, self.vectors.extract("sweep/vectors/untagged", [bare], model))
            )
        return study_recovery(self.run, self.team, self.exam, arms, self.settings.grid)

    def _suppression(self, trained: SweepArm) -> Findings:
        agent, personas = self.settings.suppress or "", {s.name: s.persona for s in self.pipeline.team.agents}
        if agent not in trained.vectors.keys() & personas:
            raise InputError(
                f"sweep.suppress: no agent '{agent}' has a vector. {suggest(agent, trained.vectors)}"
            )
        probes = self._probes()
        prompted = prompt_contrasts(self._debates, agent, personas, self.team.settings)
        prompted = [replace(each, plain=each.toward.messages) for each in prompted]  # Tuned where it is used.
        stage = self.vectors.extract(f"sweep/vectors/prompts_{agent}", [{agent: prompted}], None)
        seat = next(seat for seat in self.team.agents if seat.name == agent)
        sampling = seat.sampling.model_copy(update={"temperature": trained.seat.sampling.temperature})
        seat = replace(seat, model=self.recipe.model.embedded(self.base), sampling=sampling)
        baseline = SweepArm("baseline", seat, self.base, load_vectors(stage, local_model(self.base)))
        team = replace(self.team, settings=self.team.settings.model_copy(update={"layout": "classic"}))
        return study_suppression(self.run, team, self.exam, probes, [trained, baseline], self.settings)

    @cached_property
    def _debates(self) -> list[Trace]:
        return self.vectors.best_debates()

    def _probes(self) -> EvalTask:
        name = self.settings.probes or self.exam.name
        if name not in self.exams:
            raise InputError(
                f"sweep.probes: there is no evaluation task '{name}'. {suggest(name, self.exams)}"
            )
        return self.exams[name]

    def _arm(self, name: str, model: StageFolder, vectors: StageFolder) -> SweepArm:
        path = f"{model}/model"
        return SweepArm(name, self._seat(path), model.result, load_vectors(vectors, local_model(path)))

    def _seat(self, model: str) -> AgentSpec:
        sampling = Sampling(temperature=0).updated(self.settings.sampling)
        return trained_team(self.team, self.recipe.model.embedded(model), sampling).agents[0]
