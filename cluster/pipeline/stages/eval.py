"""The evaluation stage: every method on every task."""

from collections.abc import Iterator
from functools import partial

from rich.console import RenderableType

from ....agents.debate.trace import Trace
from ....agents.errors import MootError
from ....agents.sections import Section
from ....runtime.config import ModelSettings
from ....runtime.progress import console
from ....runtime.scheduler.job import GenerationJob, debates_section
from ....runtime.scheduler.steps import GenerationStep, Step, by_models
from ....runtime.store.fingerprint import Fingerprint
from ....runtime.teams.regrading import first_round
from ....runtime.teams.spec import TeamSpec
from ....studies.evaluation.methods import TRAINED, in_debate, trained_seat, untrained_team
from ....studies.evaluation.results import graded, write_summary
from ....studies.evaluation.summary import SummaryRow, summarise
from ....studies.evaluation.tables import summary_table
from ....studies.evaluation.tasks import EvalTask
from ..context import RunContext, Stage
from ..task_names import distinctly_named
from .sft import sft_step


class EvalStage(Stage):
    def steps(self) -> Iterator[Step]:
        context, settings = self.context, self.recipe.eval
        if context.trains_final_only:
            yield sft_step(context, "final_only")
        trained = (
            method for method, stage in TRAINED.items() if method in settings.models or context.find(stage)
        )
        methods = list(dict.fromkeys(settings.methods or ("single", "debate", *trained)))
        tasks = context.splits.eval_tasks(filter(None, map(context.find, TRAINED.values())))
        self._tasks = [
            (task, self._jobs(task, methods)) for task in distinctly_named(tasks, self.run / "eval")
        ]
        methods_of = {job: method for _, jobs in self._tasks for method, job in jobs.items()}
        for from_debates in (False, True):
            for group in by_models(job for job in methods_of if bool(job.reuse) == from_debates):
                label = ", ".join(dict.fromkeys(methods_of[job] for job in group))
                yield GenerationStep(f"eval ({label})", group, "anything")

    def result(self) -> list[SummaryRow]:
        rows = []
        for task, jobs in self._tasks:
            if task.trained_on:
                console.print(
                    f"eval: left out {task.trained_on:,} problems of {task.name} that were trained on"
                )
            traces = {method: graded(job.traces(), job.team) for method, job in jobs.items()}
            for row in summarise(task.name, traces, task.metric):
                row["trained_on"] = task.trained_on
                rows.append(row)
        write_summary(self.run / "eval", rows, [task.name for task, _ in self._tasks if task.is_own])
        jobs = [job for _, each in self._tasks for job in each.values()]
        if left := sum(job.left for job in jobs):
            reason = next(
                (failure["error"] for job in jobs for failure in job.failures), "Run again to resume"
            )
            raise MootError(
                f"{left} evaluation debates are not done, so {self.run}/eval/summary.json covers only the "
                f"rest. {reason}."
            )
        return rows

    @staticmethod
    def display(result: list[SummaryRow]) -> list[RenderableType]:
        return [summary_table(result)]

    def _jobs(self, task: EvalTask, methods: list[str]) -> dict[str, GenerationJob]:
        team = team_for(self.context, task)
        jobs = {method: self._job(task, method, team) for method in methods}
        for method, job in jobs.items():
            if (debates := jobs.get("debate")) and in_debate(method, team):
                job.reuse = partial(_first_rounds, debates, job.team)
        return jobs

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
            trained = self.context.model(TRAINED[method])
            model = team.agents[0].model.embedded(trained.path)
            team = team.one_round(trained_seat(team, model, recipe.debate.sampling, recipe.eval.trained))
            fingerprint = trained.fingerprint(TRAINED[method], lone_model_section(team, task), {})
        label, path = f"eval of {method} on {task.name}", f"eval/{task.name}/{method}"
        return GenerationJob(label, team, lambda: task.problems, self.run, path, fingerprint)


def team_for(context: RunContext, task: EvalTask) -> TeamSpec:
    """The recipe's team, with the worked examples of an evaluation task, and judges if it needs them."""
    recipe = context.recipe
    debate = recipe.debate.varied(samples=recipe.eval.samples, score=task.metric == "judge")
    return recipe.varied(task=task.settings, debate=debate).team()


def lone_model_section(team: TeamSpec, task: EvalTask) -> Section:
    """For a team of one whose model is an input of the stage, and so is not known by its path."""
    seat = team.agents[0]
    added = {"dtype": seat.model.dtype, "style": seat.persona.style, "examples": seat.persona.examples}
    agent = Section({"sampling": seat.sampling.section(), **added}, optional=added)
    return debates_section(team, task.settings).plus({"agents": agent})


def _first_rounds(debates: GenerationJob, team: TeamSpec) -> Iterator[Trace]:
    return (first_round(trace, team) for trace in debates.traces())


def _with_its_key(model: ModelSettings, main: ModelSettings) -> ModelSettings:
    """A model that names no key gets that of `[model]`, but only on the same server."""
    if model.api_key_env is not None:
        return model
    return model.varied(api_key_env=main.api_key_env if main.shares_server(model.url) else "")
