"""An evaluation's results, from its stored debates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ...agents.debate.trace import SCORING, Trace
from ...runtime.scheduler.job import GenerationJob
from ...runtime.store.folder import Folder
from ...runtime.teams.regrading import regraded
from ...runtime.teams.spec import TeamSpec
from .marks import Attempt
from .pairwise import answer_pairs, win_rate
from .rows import SummaryRow
from .summary import Attempts, against_the_verdict, mean_length, on_shared_problems, summary_rows
from .tables import summary_markdown
from .tasks import EvalTask


def attempts_of(job: GenerationJob, task: EvalTask) -> list[Attempt]:
    """Its debates so far, as today's grader has them, and those that can never be held."""
    traces = (as_evaluated(trace, job.team, job.run.first_format) for trace in job.traces())
    held = [Attempt.of(trace, task.metric) for trace in traces]
    problems = {problem.id: problem for problem in task.problems}
    lasting = (failure for failure in job.failures if failure["lasting"])
    return held + [Attempt.failed(problems[each["id"]], each["sample"], task.metric) for each in lasting]


def as_evaluated(trace: Trace, team: TeamSpec, format: int) -> Trace:
    """As today's grader has it, and without the turns that scored it, which are not a method's cost."""
    turns = [turn for turn in trace.turns if turn.note != SCORING]
    if team.scored and format == 1:  # There, each judge's last turn scored, with no note.
        last = {turn.agent: turn for turn in trace.turns}
        turns = [turn for turn in turns if not any(turn is last.get(judge.name) for judge in team.judges)]
    return regraded(replace(trace, turns=tuple(turns)), trace.problem, team)


def task_rows(
    task: EvalTask, attempts: Attempts, comparisons: Mapping[str, Iterable[Trace] | None]
) -> list[SummaryRow]:
    """`comparisons` has the methods that get a win rate. With None, the answers and scores give it."""
    shared = on_shared_problems(attempts)
    finished = len({attempt.problem.id for each in shared.values() for attempt in each})
    if task.metric == "agreement":
        shared = against_the_verdict(shared)
    rows = summary_rows(task.name, shared, task.metric)
    for row in rows:
        own = shared[method := row["method"]]
        if comparisons:
            row["characters"] = mean_length(own)
        if method in comparisons and (pairs := list(answer_pairs(own, shared.get("single", ())))):
            row["win_rate"] = win_rate(pairs, comparisons[method])
        if task.available > len(task.problems):
            row["available"] = task.available
        if finished < len(task.problems):
            row["unfinished"] = len(task.problems) - finished
        if row["n"] < finished:
            row["no_verdict"] = finished - row["n"]
        if task.no_gold:
            row["no_gold"] = task.no_gold
        row["trained_on"] = task.trained_on
    return rows


def write_summary(folder: Folder, rows: list[SummaryRow], first: Sequence[str]) -> None:
    """A task that an earlier command evaluated keeps its rows. The tasks in `first` lead."""
    earlier = folder.read_json("summary.json") if folder.exists("summary.json") else []
    tasks = dict.fromkeys([*first, *(row["task"] for row in [*earlier, *rows])])
    fresh = {row["task"] for row in rows}
    merged = [row for task in tasks for row in (rows if task in fresh else earlier) if row["task"] == task]
    folder.write_json("summary.json", merged)
    folder.write("summary.md", summary_markdown(merged).encode())
