"""Comparisons for a terminal and for a page, from the same words and figures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from matplotlib.figure import Figure
from rich.console import Group, RenderableType
from rich.text import Text

from ...agents.wording import counted
from ..display import escaped, table
from ..evaluation.rows import SummaryRow
from ..evaluation.tables import Grid, figure_cells
from ..report.answer import by_gain
from ..report.charts import accuracy_figure, inline
from ..report.templating import TEMPLATES
from .results import Comparison
from .runs import RunComparison

_MOST_SENTENCES = 3


@dataclass(frozen=True)
class Passage:
    """One part of what is shown. A terminal leaves out the chart."""

    title: str = ""
    answer: str = ""
    warnings: Sequence[str] = ()
    grids: Sequence[Grid] = ()
    """One that has a title holds words, and not figures."""
    chart: Callable[[], Figure] | None = None
    notes: Sequence[str] = ()


def run_passages(found: RunComparison) -> list[Passage]:
    left_out = [
        f"{run} is left out: it has none of the problems that the others share." for run in found["left_out"]
    ]
    passages = [passage_of(each, each["rows"][0]["task"], _meaning(each), "run") for each in found["tasks"]]
    return [Passage(warnings=left_out), *passages] if left_out else passages


def passage_of(found: Comparison, title: str, answer: str, noun: str) -> Passage:
    """`noun` says what each row is."""
    rows, baseline = found["rows"], found["baseline"]
    note = (
        f"On the same {counted(rows[0]['n'], 'problem')}. Gains are in points against {baseline}, paired, "
        "with 95% intervals, and ± is a standard error. Tokens are for one problem."
    )
    chart = partial(accuracy_figure, rows) if any(row["interval"] for row in rows) else None
    grid = Grid.of([cells_of(row, rows, baseline, noun) for row in rows])
    return Passage(title, answer, found["warnings"], [grid], chart, [note])


def cells_of(row: SummaryRow, rows: Sequence[SummaryRow], baseline: str, noun: str) -> dict[str, str]:
    """An evaluation's columns, without those that say little here, and with the cost where it is known."""
    headings = {"method": noun, f"vs {baseline}": "gain"}
    cells = {headings.get(name, name): cell for name, cell in figure_cells(row, [baseline]).items()}
    del cells["n"], cells["cut short"]
    if any("cost" in each for each in rows):
        cells["cost of 1,000"] = f"{1000 * row['cost']:,.3f}" if "cost" in row else "unknown"
    return cells


def _meaning(found: Comparison) -> str:
    """About the rows that are the baseline's method in another run, or else the best few."""
    baseline, *others = found["rows"]
    others = [row for row in others if found["baseline"] in row["versus"]]
    method = found["baseline"].rpartition(": ")[2]
    alike = [row for row in others if row["method"].endswith(f": {method}")] or others
    alike.sort(key=lambda row: -(row["accuracy"] or 0))
    return " ".join(by_gain(row, baseline) for row in alike[:_MOST_SENTENCES])


def for_terminal(passages: Sequence[Passage]) -> Group:
    return Group(*list(_blocks(passages))[:-1])


def _blocks(passages: Sequence[Passage]) -> Iterator[RenderableType]:
    for passage in passages:
        if passage.title:
            yield Text(escaped(passage.title), style="bold")
        if passage.answer:
            yield from (Text(escaped(passage.answer)), Text())
        for grid in passage.grids:
            shown = table(grid.headings, grid.lines, len(grid.headings) if grid.title else 1)
            for column in () if grid.title else shown.columns[1:]:  # Only names may be folded.
                column.width = max(map(len, [*map(str, column.cells), *str(column.header).split()]))
            shown.padding = (0, 1, 0, 0)
            yield from (shown, Text())
        yield from (Text(escaped(warning), style="yellow") for warning in passage.warnings)
        yield from (Text(escaped(note), style="dim") for note in passage.notes)
        if passage.warnings or passage.notes:
            yield Text()


def page_of(name: str, passages: Sequence[Passage]) -> str:
    template = TEMPLATES.get_template("comparison.html")
    return template.render(name=name, date=datetime.now(UTC), sections=passages, inline=inline)
