"""The sweep stage: getting each arm's model and vectors ready, and its replies at each strength."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import product
from random import Random
from typing import Any

from rich.console import RenderableType

from ....agents.debate.trace import Trace
from ....agents.errors import InputError, suggest
from ....agents.tasks.twins import ProblemSet
from ....runtime.config import Sampling
from ....runtime.engines.model_files import local_model
from ....runtime.scheduler.job import GenerationJob, debates_section
from ....runtime.scheduler.steps import GenerationStep, Step, by_models
from ....runtime.steering.files import load_vectors
from ....runtime.steering.vectors import Steering, Vector
from ....runtime.store.fingerprint import Fingerprint, Input, Pending
from ....runtime.teams.speakers import AgentSpec
from ....studies.evaluation.methods import trained_seat
from ....studies.evaluation.tasks import EvalTask
from ....studies.json_form import to_json
from ....studies.plots import write
from ....studies.sweep.display import meaning, sweep_figure, sweep_table
from ....studies.sweep.perplexity import losses_of
from ....studies.sweep.recovery import random_like, study_recovery
from ....studies.sweep.results import SweepStudy, sweep_from_json
from ....studies.sweep.suppression import SteeredReplies, study_suppression
from ....trainers.vectors.contrasts import Contrasts, agent_contrasts, prompt_contrasts
from ..context import SourceModel, Stage
from ..eval_teams import lone_model_section, team_for
from ..lesson import Lesson
from ..task_names import distinctly_named
from .sft import sft_step
from .vectors import debates_for_vectors, vectors_step


@dataclass(frozen=True)
class SweepArm:
    """One model under one set of vectors."""

    name: str
    seat: AgentSpec
    model: SourceModel
    vectors_from: str
    vectors: Mapping[str, Vector] | Pending


class SweepStage(Stage):
    _study: Callable[[], SweepStudy]
    """Makes the findings from the replies, once the steps are done."""

    def steps(self) -> Iterator[Step]:
        context, self._settings = self.context, self.recipe.sweep
        context.finished("sft")
        fitted = context.trained_stages("vectors")
        tasks = distinctly_named(context.splits.eval_tasks(fitted, self._settings.limit))
        self._tasks, self._task = {task.name: task for task in tasks}, tasks[0]
        self._team, self._jobs = team_for(context, self._task), dict[str, GenerationJob]()
        trained = self._arm("internalized", context.standing_model(context.lineage()).stage, "vectors")
        yield from self._suppression(trained) if self._settings.suppress else self._recovery(trained)
        groups = by_models(self._jobs.values())
        for number, group in enumerate(groups, 1):
            yield GenerationStep(f"sweep (model {number} of {len(groups)})", group)

    def result(self) -> Any:
        found = self._study()
        write(sweep_figure(found), picture := BytesIO(), "svg")
        self.run.write(f"sweep/{found.study}.svg", picture.getvalue())
        self.run.write_json(f"sweep/{found.study}.json", stored := to_json(found))
        return stored

    @staticmethod
    def display(result: Any) -> list[RenderableType]:
        found = sweep_from_json(result)
        return [sweep_table(found), f"\n{meaning(found)}"]

    def _recovery(self, trained: SweepArm) -> Iterator[Step]:
        context, controls, seed, vectors = (
            self.context,
            self._settings.controls,
            self.recipe.seed,
            trained.vectors,
        )
        agents = [
            seat.name for seat in self._team.agents if isinstance(vectors, Pending) or seat.name in vectors
        ]
        if not agents:
            raise InputError(
                f"{self.run} has no agent vectors to sweep: extract them with vectors.agents on."
            )
        base = context.model(None)
        arms = [trained, replace(trained, name="base", seat=self._seat(base), model=base)]
        if "random" in controls:
            random = vectors if isinstance(vectors, Pending) else random_like(vectors, seed)
            arms.append(replace(trained, name="random", vectors=random))
        if "shuffled" in controls:
            path = "sweep/vectors/shuffled"
            yield self._extraction(
                path,
                context.lineage().for_vectors,
                lambda debates: agent_contrasts(debates, shuffle=Random(seed)),
            )
            arms.append(self._arm("shuffled", trained.model.stage, path))
        if "untagged" in controls:
            path = "sweep/vectors/untagged"
            yield sft_step(Lesson.first(context), "untagged")
            yield self._extraction(path, "untagged", lambda debates: agent_contrasts(debates, tags=False))
            arms.append(self._arm("untagged", "untagged", path))
        # Only the agents' own replies are studied, so no judge is paid for a verdict.
        unjudged = {"scored": False, "judges_choose": False, "open_verdict": "central"}
        task, voices = self._task, self._team.one_round(*self._team.agents, samples=1, **unjudged)
        path, fingerprint = f"sweep/agents/{task.name}", Fingerprint(debates_section(voices, task.settings))
        spoken = GenerationJob(
            "sweep of the agents", voices, lambda: task.problems, self.run, path, fingerprint
        )
        self._jobs[path] = spoken
        # Arms on one model share its unsteered replies.
        first = {arm.model.path: arm for arm in reversed(arms)}
        steered = {
            (arm.name, agent, strength): self._job(
                arm if strength else first[arm.model.path], task, agent, strength
            )
            for arm, agent, strength in product(arms, agents, self._settings.grid)
        }

        def study() -> SweepStudy:
            assert not isinstance(vectors, Pending)
            replies = {key: _in_order(job) for key, job in steered.items()}
            return study_recovery(task.name, _in_order(spoken), replies, vectors)

        self._study = study

    def _suppression(self, trained: SweepArm) -> Iterator[Step]:
        agent, task, strengths = self._settings.suppress or "", self._task, self._settings.grid
        if task.metric == "agreement":
            raise task.lacks_gold()
        personas = {seat.name: seat.persona for seat in self.context.team.agents}
        known = personas.keys() if isinstance(trained.vectors, Pending) else personas.keys() & trained.vectors
        if agent not in known:
            raise InputError(f"sweep.suppress: no agent '{agent}' has a vector. {suggest(agent, known)}")
        if (probes := self._tasks.get(name := self._settings.probes or task.name)) is None:
            raise InputError(
                f"sweep.probes: there is no evaluation task '{name}'. {suggest(name, self._tasks)}"
            )
        self._team = self._team.varied(layout="classic")

        def prompted(debates: list[Trace]) -> Contrasts:
            contrasts = prompt_contrasts(debates, agent, personas, self._team.rules)
            return {
                agent: [replace(c, plain=c.toward.messages) for c in contrasts]
            }  # Tuned where it is used.

        yield self._extraction(path := f"sweep/vectors/prompts_{agent}", None, prompted)
        baseline, seat = (
            self._arm("baseline", None, path),
            next(s for s in self._team.agents if s.name == agent),
        )
        sampling = seat.sampling.varied(temperature=trained.seat.sampling.temperature)
        arms = [trained, replace(baseline, seat=replace(seat, model=baseline.seat.model, sampling=sampling))]
        jobs = {
            (arm.name, strength, each.name): self._job(arm, each, agent, strength, scored=each is probes)
            for arm, strength, each in product(arms, strengths, (task, probes))
        }

        def replies(arm: str) -> dict[float, SteeredReplies]:
            answers = [jobs[arm, strength, task.name] for strength in strengths]
            return {
                strength: SteeredReplies(_in_order(jobs[arm, strength, probes.name]), _in_order(job), losses)
                for strength, job, losses in zip(strengths, answers, losses_of(arm, answers), strict=True)
            }

        cut = self._settings.cut
        self._study = lambda: study_suppression(
            agent, task, {arm.name: replies(arm.name) for arm in arms}, cut
        )

    def _extraction(
        self, path: str, trained_by: str | None, contrast: Callable[[list[Trace]], Contrasts]
    ) -> Step:
        def gather(held_out: ProblemSet) -> list[Contrasts]:
            return [contrast(debates_for_vectors(self.context, held_out))]

        model = self.context.model(trained_by)
        return vectors_step(self.context, path, self.context.awaited_debates or gather, model, ["debate"])

    def _arm(self, name: str, trained_by: str | None, vectors_from: str) -> SweepArm:
        model, stage = self.context.model(trained_by), self.context.finished(vectors_from)
        awaited = model.made_by if isinstance(model.made_by, Pending) else self.context.awaited(vectors_from)
        vectors = awaited or load_vectors(stage, local_model(model.path))
        return SweepArm(name, self._seat(model), model, vectors_from, vectors)

    def _seat(self, model: SourceModel) -> AgentSpec:
        sampling = Sampling(temperature=0).updated(self._settings.sampling)
        return trained_seat(
            self._team, self.recipe.model.embedded(model.path), self.recipe.debate.sampling, sampling
        )

    def _job(
        self, arm: SweepArm, task: EvalTask, vector: str, strength: float, scored: bool = False
    ) -> GenerationJob:
        setting, steering, salt = "plain", None, None
        if strength:
            setting, salt = f"{vector}{strength:+g}", arm.vectors
            if not isinstance(arm.vectors, Pending):
                steering = Steering(((arm.vectors[vector], strength),))
                salt = steering.salt
        seat = replace(arm.seat, steering=steering)
        team = self._team.one_round(seat, samples=1, scored=scored, anonymity="off", reveal=())
        inputs, made_from = {"steering": Input("the vector", salt)}, [arm.vectors_from] if strength else []
        fingerprint = arm.model.fingerprint("model", lone_model_section(team, task), inputs, made_from)
        label, path = f"sweep of {arm.name} on {task.name}", f"sweep/{arm.name}/{task.name}_{setting}"
        return self._jobs.setdefault(
            path, GenerationJob(label, team, lambda: task.problems, self.run, path, fingerprint)
        )


def _in_order(job: GenerationJob) -> list[Trace]:
    """In the order of the problems, so that every job's pair up."""
    traces = {trace.problem.id: trace for trace in job.traces()}
    return [traces[problem.id] for problem in job.problems()]
