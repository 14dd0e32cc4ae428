"""An evaluation's results, from its stored debates."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...agents.debate.trace import Trace
from ...runtime.store.folder import Folder
from ...runtime.teams.regrading import regraded
from ...runtime.teams.spec import TeamSpec
from .summary import SummaryRow
from .tables import summary_markdown


def graded(traces: Iterable[Trace], team: TeamSpec) -> Iterator[Trace]:
    """As today's grader has them, and without the turns that marked them, which are not a method's cost."""
    for trace in traces:
        last = {turn.agent: turn for turn in trace.turns}  # A judge's last turn is the one that scored.
        marking = [last.get(judge.name) for judge in team.judges if team.scored]
        turns = tuple(turn for turn in trace.turns if not any(turn is other for other in marking))
        yield regraded(replace(trace, turns=turns), trace.problem, team)


def write_summary(folder: Folder, rows: list[SummaryRow], first: Sequence[str]) -> None:
    """A task that an earlier command evaluated keeps its rows. The tasks in `first` lead."""
    earlier = folder.read_json("summary.json") if folder.exists("summary.json") else []
    tasks = dict.fromkeys([*first, *(row["task"] for row in [*earlier, *rows])])
    fresh = {row["task"] for row in rows}
    merged = [row for task in tasks for row in (rows if task in fresh else earlier) if row["task"] == task]
    folder.write_json("summary.json", merged)
    folder.write("summary.md", summary_markdown(merged).encode())
