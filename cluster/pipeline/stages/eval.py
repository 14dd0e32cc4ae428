"""The evaluation stage: every method on every task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from rich.console import RenderableType

from ....agents.debate.trace import Trace
from ....agents.problem import Problem
from ....agents.wording import counted
from ....runtime.config import ModelSettings
from ....runtime.progress import console
from ....runtime.scheduler.job import GenerationJob, debates_section
from ....runtime.scheduler.steps import GenerationStep, Step, by_models
from ....runtime.store.fingerprint import Fingerprint
from ....runtime.teams.regrading import first_round
from ....runtime.teams.spec import TeamSpec
from ....studies.evaluation.marks import is_prose
from ....studies.evaluation.methods import TRAINED, in_debate, trained_seat, untrained_team
from ....studies.evaluation.pairwise import answer_pairs, comparing_team, pairing
from ....studies.evaluation.results import attempts_of, task_rows, write_summary
from ....studies.evaluation.rows import SummaryRow
from ....studies.evaluation.tables import summary_table
from ....studies.evaluation.tasks import EvalTask
from ..context import SourceModel, Stage
from ..eval_teams import lone_model_section, team_for
from ..lesson import Lesson
from ..task_names import distinctly_named
from .generations import control_steps
from .sft import sft_step


@dataclass
class TaskJobs:
    task: EvalTask
    methods: Mapping[str, GenerationJob]
    comparisons: dict[str, GenerationJob]
    """For each method whose open answers a model has to compare with those of `single`."""


class EvalStage(Stage):
    def steps(self) -> Iterator[Step]:
        context, settings = self.context, self.recipe.eval
        if context.trains_final_only:
            yield sft_step(Lesson.first(context), "final_only")
        if "self_trained" in (settings.methods or ()):
            yield from control_steps(context)
        trained = (method for method in TRAINED if method in settings.models or self._has_model(method))
        methods = list(dict.fromkeys(settings.methods or ("single", "debate", *trained)))
        tasks = context.splits.eval_tasks(context.trained_stages())
        self._tasks = [
            TaskJobs(task, self._jobs(task, methods), {})
            for task in distinctly_named(tasks, self.run / "eval")
        ]
        methods_of = {job: method for each in self._tasks for method, job in each.methods.items()}
        for from_debates in (False, True):
            for group in by_models(job for job in methods_of if bool(job.reuse) == from_debates):
                label = ", ".join(dict.fromkeys(methods_of[job] for job in group))
                yield GenerationStep(f"eval ({label})", group, "anything")
        if context.planned:  # While planning, so that it is said once, and before any stage has spent.
            for each in self._tasks:
                if any(job.to_ask for job in each.methods.values()):
                    console.print(f"To evaluate on {each.task.description()}")
        for each in self._tasks:
            each.comparisons = dict(self._comparisons(each.task, each.methods))
        for group in by_models(job for each in self._tasks for job in each.comparisons.values()):
            yield GenerationStep("eval (win rates)", group, "anything")

    def result(self) -> list[SummaryRow]:
        rows = [row for each in self._tasks for row in self._rows(each)]
        write_summary(self.run / "eval", rows, [each.task.name for each in self._tasks if each.task.is_own])
        debates = [job for each in self._tasks for job in each.methods.values()]
        comparisons = [job for each in self._tasks for job in each.comparisons.values()]
        self.context.failures += _shortfall(debates, "evaluation debate")
        self.context.failures += _shortfall(comparisons, "comparison")
        return rows

    @staticmethod
    def display(result: list[SummaryRow]) -> list[RenderableType]:
        return [summary_table(result)]

    def _rows(self, jobs: TaskJobs) -> list[SummaryRow]:
        task = jobs.task
        if task.trained_on:
            left_out = counted(task.trained_on, "problem")
            console.print(f"eval: left out {left_out} of {task.name} that a model was trained on")
        attempts = {method: attempts_of(job, task) for method, job in jobs.methods.items()}
        judged = {method: job.traces() for method, job in jobs.comparisons.items()}
        rows = task_rows(task, attempts, dict.fromkeys(self._rivals(task, jobs.methods)) | judged)
        if not rows:
            self.context.failures.append(f"No problem of {task.name} could be marked for every method.")
        return rows

    def _jobs(self, task: EvalTask, methods: list[str]) -> dict[str, GenerationJob]:
        # With no gold, all that can be measured is whether training has carried the debate's verdicts over.
        if task.metric == "agreement" and not ("debate" in methods and TRAINED.keys() & methods):
            raise task.lacks_gold()
        team = team_for(self.context, task)
        jobs = {method: self._job(task, method, team) for method in methods}
        for method, job in jobs.items():
            if (
                "debate" in jobs
                and in_debate(method, team)
                and all(map(job.team.counts_verdict, task.problems))
            ):
                job.reuse = partial(_first_rounds, jobs["debate"], job.team)
        return jobs

    def _rivals(self, task: EvalTask, methods: Mapping[str, GenerationJob]) -> list[str]:
        """The methods that get a win rate."""
        wanted = self.recipe.eval.win_rate and task.metric == "judge" and "single" in methods
        return [method for method in methods if wanted and method != "single"]

    def _comparisons(
        self, task: EvalTask, methods: Mapping[str, GenerationJob]
    ) -> Iterator[tuple[str, GenerationJob]]:
        rivals = self._rivals(task, methods)
        if not rivals or not (team := comparing_team(team_for(self.context, task))):
            return
        fingerprint = Fingerprint(debates_section(team, task.settings).plus({}, unused=["debate"]))
        for method in rivals:
            if problems := _pairings(task, methods[method], methods["single"]):
                label = f"eval of {method} against single on {task.name}"
                path = f"eval/{task.name}/{method}_vs_single"
                yield method, GenerationJob(label, team, problems.copy, self.run, path, fingerprint)

    def _has_model(self, method: str) -> bool:
        goes_past_sft = method == "internalized" and self.context.lineage().goes_past_sft
        return goes_past_sft or bool(self.context.find(TRAINED[method]))

    def _trained(self, method: str) -> SourceModel:
        context = self.context
        lineage = context.lineage(control=method == "self_trained")
        if method == "self_trained" or (method == "internalized" and lineage.goes_past_sft):
            return context.standing_model(lineage)
        return context.model(TRAINED[method])

    def _job(self, task: EvalTask, method: str, team: TeamSpec) -> GenerationJob:
        recipe, given = self.recipe, {str(name): model for name, model in self.recipe.eval.models.items()}
        if method not in TRAINED:
            team = untrained_team(method, team)
            fingerprint = Fingerprint(debates_section(team, task.settings))
        elif method in given:
            model = _with_its_key(given[method], recipe.model)
            team = team.one_round(trained_seat(team, model, recipe.debate.sampling, recipe.eval.trained))
            fingerprint = Fingerprint(debates_section(team, task.settings))
        else:
            trained = self._trained(method)
            model = team.agents[0].model.embedded(trained.path)
            team = team.one_round(trained_seat(team, model, recipe.debate.sampling, recipe.eval.trained))
            fingerprint = trained.fingerprint(TRAINED[method], lone_model_section(team, task), {})
        label, path = f"eval of {method} on {task.name}", f"eval/{task.name}/{method}"
        return GenerationJob(label, team, lambda: task.problems, self.run, path, fingerprint)


def _pairings(task: EvalTask, own: GenerationJob, single: GenerationJob) -> list[Problem]:
    """What the judges are to compare. In the plan, a text of full length stands for answers still to come."""
    pairs = {pair.own.slot: pair for pair in answer_pairs(attempts_of(own, task), attempts_of(single, task))}
    problems = [problem for pair in pairs.values() if (problem := pair.for_judges)]
    if own.awaited or single.awaited:
        blank = "Text" * single.team.agents[0].first_limit
        wanted = product(filter(is_prose, task.problems), range(own.team.scheduling.samples))
        problems += [pairing(p, sample, blank, blank) for p, sample in wanted if (p.id, sample) not in pairs]
    return problems


def _shortfall(jobs: Sequence[GenerationJob], noun: str) -> list[str]:
    """A sentence on what failed, and one on what was not tried."""
    failures = [failure for job in jobs for failure in job.failures]
    sentences = []
    if failures:
        sentences.append(f"{counted(len(failures), noun)} failed. The first: {failures[0]['error']}.")
    if left := sum(job.left for job in jobs) - len(failures):
        sentences.append(f"{counted(left, noun)} did not start. Run again to resume.")
    return sentences


def _first_rounds(debates: GenerationJob, team: TeamSpec) -> Iterator[Trace]:
    return (first_round(trace, team) for trace in debates.traces())


def _with_its_key(model: ModelSettings, main: ModelSettings) -> ModelSettings:
    """A model reaches its server as `[model]` does, unless it says otherwise, but only on the same server."""
    inherited: dict[str, object] = {"api_key_env": ""}
    if main.shares_server(model.url):
        inherited = {name: getattr(main, name) for name in ("api_key_env", "provider", "headers", "query")}
    usual = ModelSettings()
    unset = (name for name in inherited if getattr(model, name) == getattr(usual, name))
    return model.varied(**{name: inherited[name] for name in unset})
