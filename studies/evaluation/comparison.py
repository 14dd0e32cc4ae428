"""Comparing methods on held-out problems."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...agents.debate.protocols import debate
from ...agents.debate.trace import Trace
from ...agents.errors import MootError
from ...runtime.scheduler.debates import by_models, hold_debates
from ...runtime.scheduler.job import GenerationJob
from ...runtime.store.run import Run
from ...runtime.store.shards import Shards
from ...runtime.store.stage import StageFolder
from ...runtime.teams.regrading import first_round, regraded
from ...runtime.teams.spec import TeamSpec
from ..config import EvalSettings
from .methods import FIRST_ROUND, TRAINED, trained_team, untrained_team
from .summary import Row, summarise
from .tables import summary_markdown
from .tasks import EvalTask


def methods_of(run: Run, settings: EvalSettings) -> list[str]:
    trained = (method for method, stage in TRAINED.items() if method in settings.models or run.find(stage))
    return list(dict.fromkeys(settings.methods or ("single", "debate", *trained)))


def evaluate(
    run: Run, team_for: Callable[[EvalTask], TeamSpec], exams: Sequence[EvalTask], settings: EvalSettings
) -> list[Row]:
    """Do what is left of each method on each task, grade it all afresh, and write the summary."""
    methods = methods_of(run, settings)
    tasks = [{m: _docket(run, team_for(exam), exam, m, settings) for m in methods} for exam in exams]
    _hold(docket for task in tasks for m, docket in task.items() if not _in_debate(m, task))
    for task in tasks:
        for method, docket in task.items():
            if _in_debate(method, task):
                _copy_first_rounds(task["debate"], docket)
    _hold(docket for task in tasks for m, docket in task.items() if _in_debate(m, task))
    rows = []
    for exam, task in zip(exams, tasks, strict=True):
        traces = {method: _graded(docket, exam) for method, docket in task.items()}
        rows += [row | {"trained_on": exam.trained_on} for row in summarise(exam.name, traces, exam.metric)]
    _write_summary(run.stage("eval"), rows, [exam.name for exam in exams if exam.is_own])
    dockets = [docket for task in tasks for docket in task.values()]
    if left := sum(docket.left for docket in dockets):
        reasons = [failure["error"] for docket in dockets for failure in docket.failures]
        raise MootError(
            f"{left} evaluation debates are not done, so {run}/eval/summary.json covers only the rest. "
            f"{reasons[0] if reasons else 'Run again to resume.'}"
        )
    return rows


def team_of(method: str, team: TeamSpec, settings: EvalSettings, folder: str = "") -> TeamSpec:
    """A trained method's model is the one in `folder`, unless the settings name another."""
    if method not in TRAINED:
        return untrained_team(method, team)
    model = settings.models.get(method) or team.agents[0].model.embedded(folder)  # pyright: ignore[reportArgumentType]
    return trained_team(team, model, settings.trained)


def _docket(run: Run, team: TeamSpec, exam: EvalTask, method: str, settings: EvalSettings) -> GenerationJob:
    inputs: Row = {"task": exam.task.identity()}
    if method not in TRAINED or method in settings.models:
        team = team_of(method, team, settings)
    else:
        trained = run.finished(TRAINED[method])
        team = team_of(method, team, settings, f"{trained}/model")
        # The model is known by the training that made it, so that the run folder can move.
        inputs |= {
            "agents": {"sampling": team.agents[0].sampling.identity()},
            TRAINED[method]: trained.result,
        }
    stage = run.stage(f"eval/{exam.name}/{method}")
    # Only a judge reads the gold answer, so one that has been corrected needs regrading and no new debate.
    golds = {record["id"]: record["gold"] for record in Shards(stage).records(["id", "gold"])}
    asked = [p if team.judges else replace(p, gold=golds.get(p.id, p.gold)) for p in exam.problems]
    docket = GenerationJob(f"{method} on {exam.name}", team, lambda: asked, stage, inputs)
    docket.open()
    return docket


def _hold(dockets: Iterable[GenerationJob]) -> None:
    for group in by_models(dockets):
        methods = dict.fromkeys(docket.label.split()[0] for docket in group)
        hold_debates(f"eval ({', '.join(methods)})", group)


def in_debate(method: str, team: TeamSpec) -> bool:
    """Whether a method's replies can be had for nothing, as the opening of the team's debates."""
    return method in FIRST_ROUND and team.protocol is debate and not team.settings.score


def _in_debate(method: str, task: Mapping[str, GenerationJob]) -> bool:
    return "debate" in task and in_debate(method, task["debate"].team)


def _copy_first_rounds(debates: GenerationJob, docket: GenerationJob) -> None:
    pending = {(problem.id, sample): problem for problem, sample in docket.pending()}
    records = [
        first_round(replace(trace, problem=problem), docket.team).to_record()
        for trace in (Shards(debates.stage) if pending else ())
        if (problem := pending.get((trace.problem.id, trace.sample)))
    ]
    if records:
        Shards(docket.stage).add(records)
        docket.open()


def _graded(docket: GenerationJob, exam: EvalTask) -> Iterator[Trace]:
    problems, team = {problem.id: problem for problem in exam.problems}, docket.team
    for trace in Shards(docket.stage):
        if (problem := problems.get(trace.problem.id)) and trace.sample < team.settings.samples:
            # Marking is not the method's cost. A judge's last turn is the one that scored.
            last = {turn.agent: turn for turn in trace.turns}
            marking = [last.get(judge.name) for judge in team.judges if team.settings.score]
            turns = tuple(turn for turn in trace.turns if not any(turn is other for other in marking))
            yield regraded(replace(trace, turns=turns), problem, team)


def _write_summary(stage: StageFolder, rows: list[Row], first: Sequence[str]) -> None:
    """A task that an earlier command evaluated keeps its rows. The one that was trained on comes first."""
    earlier = stage.read_json("summary.json") if stage.exists("summary.json") else []
    tasks = dict.fromkeys([*first, *(row["task"] for row in [*earlier, *rows])])
    fresh = {row["task"] for row in rows}
    merged = [row for task in tasks for row in (rows if task in fresh else earlier) if row["task"] == task]
    stage.write_json("summary.json", merged)
    stage.write("summary.md", summary_markdown(merged).encode())
