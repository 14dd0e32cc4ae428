"""An evaluation's summary, for a terminal, as Markdown and for the report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..display import escaped
from .notes import coverage, warnings
from .rows import BASELINES, CONTROL, Confusion, SummaryRow, WinRate, score_of

_SCORES = {
    "accuracy": "accuracy %",
    "judge": "judge's score %",
    "rouge": "ROUGE-L %",
    "agreement": "agrees with debate %",
}
_MOST_LABELS = 12
_MOST_MISTAKES = 10
_HEADINGS_WIDTH = 40
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&!~$]")


@dataclass(frozen=True)
class Grid:
    headings: Sequence[str]
    lines: Sequence[Sequence[str]]
    title: str = ""

    @classmethod
    def of(cls, lines: Sequence[dict[str, str]], title: str = "") -> "Grid":
        return cls(list(lines[0]), [list(line.values()) for line in lines], title)


def by_task(rows: Sequence[SummaryRow]) -> dict[str, list[SummaryRow]]:
    return {task: list(group) for task, group in groupby(rows, lambda row: row["task"])}


def figure_grids(rows: Sequence[SummaryRow]) -> Iterator[Grid]:
    """One task's figures: the scores, between any win rates and any F1."""
    if won := [(row, row["win_rate"]) for row in rows if "win_rate" in row]:
        single = next(row for row in rows if row["method"] == "single")
        yield Grid.of([_win_cells(row, rate, single) for row, rate in won])
    yield Grid.of(list(map(figure_cells, rows)))
    if gains := [[row["method"], _gain(row, CONTROL)] for row in rows if CONTROL in row["versus"]]:
        yield Grid(["method", f"vs {CONTROL}"], gains)
    if f1 := [[row["method"], f"{row['macro_f1']:.3f}"] for row in rows if "macro_f1" in row]:
        yield Grid(["method", "macro F1"], f1)


def confusion_grids(rows: Sequence[SummaryRow]) -> Iterator[Grid]:
    return (_confusion_grid(row["method"], row["confusion"]) for row in rows if "confusion" in row)


def summary_table(rows: Sequence[SummaryRow]) -> Group:
    """It leaves out `vs debate`, to fit in 80 columns."""
    blocks: list[RenderableType] = []
    for task, own in by_task(rows).items():
        blocks.append(Text(escaped(task), style="bold"))
        for grid in figure_grids(own):
            blocks += [_table(grid), Text()]
        notes = [*(Text(note, style="yellow") for note in warnings(own)), *map(Text, coverage(own))]
        blocks += [*notes, Text()] if notes else []
        for grid in confusion_grids(own):
            blocks += [Text(grid.title), _table(grid), Text()]
    return Group(*blocks[:-1])


def summary_markdown(rows: Sequence[SummaryRow]) -> str:
    blocks = []
    for task, own in by_task(rows).items():
        blocks += [f"### {task}", *map(_markdown, figure_grids(own)), *warnings(own), *coverage(own)]
        for grid in confusion_grids(own):  # Its labels are a user's text.
            headings, *lines = ([_plain(cell) for cell in line] for line in (grid.headings, *grid.lines))
            blocks += [grid.title, _markdown(Grid(headings, lines))]
    note = "± is a standard error, clustered by problem. Gains are paired, in points, with 95% intervals."
    return "\n\n".join([*blocks, note]) + "\n"


def _gain(row: SummaryRow, baseline: str) -> str:
    if not (gain := row["versus"].get(baseline)):
        return ""
    low, high = (f"{100 * end:+.1f}" for end in gain["interval"])
    return f"{100 * gain['difference']:+.1f} ({low}, {high})"


def figure_cells(row: SummaryRow, baselines: Sequence[str] = BASELINES) -> dict[str, str]:
    score = "none" if (value := score_of(row)) is None else f"{100 * value:.1f}"
    return {
        "method": row["method"],
        "n": str(row["n"]),
        _SCORES[row["metric"]]: score + ("" if row["stderr"] is None else f" ± {100 * row['stderr']:.1f}"),
        **{f"vs {baseline}": _gain(row, baseline) for baseline in baselines},
        "tokens in": f"{row['prompt_tokens']:,.0f}",
        "tokens out": f"{row['completion_tokens']:,.0f}",
        "cut short": f"{row['truncated']:.0%}",
        "no answer": f"{row['unanswered']:.0%}",
    }


def _win_cells(row: SummaryRow, won: WinRate, single: SummaryRow) -> dict[str, str]:
    ends = ", ".join(f"{100 * end:.1f}" for end in won["interval"] or ())
    flipped = won["order_disagreement"]
    return {
        "method": row["method"],
        "win rate %": "none" if won["rate"] is None else f"{100 * won['rate']:.1f} ({ends})",
        "won": f"{won['wins']:,}",
        "tied": f"{won['ties']:,}",
        "lost": f"{won['losses']:,}",
        "orders disagreed": "" if flipped is None else f"{flipped:.0%}",
        "characters (single's)": f"{row.get('characters', 0):,.0f} ({single.get('characters', 0):,.0f})",
    }


def _confusion_grid(method: str, confusion: Confusion) -> Grid:
    """Long labels are numbered. With too many for a table, it lists the commonest mistakes."""
    labels, counts = confusion["labels"], confusion["counts"]
    answers = [*labels, "no answer"]
    if len(labels) <= _MOST_LABELS:
        if sum(map(len, labels)) > _HEADINGS_WIDTH:
            answers[:-1] = (f"({number})" for number in range(1, len(labels) + 1))
            labels = [f"{number} {label}" for number, label in zip(answers, labels, strict=False)]
        lines = [[gold, *(f"{count:,}" for count in row)] for gold, row in zip(labels, counts, strict=True)]
        return Grid(["gold", *answers], lines, f"What {method} answered:")
    mistakes = [(n, g, a) for g, row in enumerate(counts) for a, n in enumerate(row) if n and a != g]
    mistakes.sort(key=lambda mistake: -mistake[0])
    lines = [[labels[g], answers[a], f"{n:,}"] for n, g, a in mistakes[:_MOST_MISTAKES]]
    return Grid(["gold", "answered", "times"], lines, f"The commonest mistakes of {method}:")


def _table(grid: Grid) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    columns = [list(map(escaped, column)) for column in zip(grid.headings, *grid.lines, strict=True)]
    shown = [column for column in columns if any(column[1:]) and (grid.title or column[0] != "vs debate")]
    for index, (heading, *cells) in enumerate(shown):
        width = max(map(len, [*cells, *heading.split()]))
        table.add_column(Text(heading), justify="right" if index else "left", width=width, overflow="fold")
    for line in zip(*(column[1:] for column in shown), strict=True):
        table.add_row(*map(Text, line))
    return table


def _markdown(grid: Grid) -> str:
    lines = [grid.headings, ["---", *["--:"] * (len(grid.headings) - 1)], *grid.lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _plain(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", escaped(text))
