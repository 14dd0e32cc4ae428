"""An evaluation's summary, for a terminal and as Markdown."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Group
from rich.table import Table
from rich.text import Text

from .summary import BASELINES, SummaryRow

_SCORES = {"accuracy": "accuracy %", "judge": "judge's score %", "rouge": "ROUGE-L %"}


def _gain(row: SummaryRow, baseline: str) -> str:
    if not (gain := row["versus"].get(baseline)):
        return ""
    low, high = (f"{100 * end:+.1f}" for end in gain["interval"])
    return f"{100 * gain['difference']:+.1f} ({low}, {high})"


def cells(row: SummaryRow) -> dict[str, str]:
    score = "none" if row["accuracy"] is None else f"{100 * row['accuracy']:.1f}"
    return {
        "method": row["method"],
        "n": str(row["n"]),
        _SCORES[row["metric"]]: score + ("" if row["stderr"] is None else f" ± {100 * row['stderr']:.1f}"),
        **{f"vs {baseline}": _gain(row, baseline) for baseline in BASELINES},
        "tokens in": f"{row['prompt_tokens']:,.0f}",
        "tokens out": f"{row['completion_tokens']:,.0f}",
        "cut short": f"{row['truncated']:.0%}",
        "no answer": f"{row['unanswered']:.0%}",
    }


def _by_task(rows: Sequence[SummaryRow]) -> dict[str, list[dict[str, str]]]:
    return {task: list(map(cells, group)) for task, group in groupby(rows, lambda row: row["task"])}


def summary_table(rows: Sequence[SummaryRow]) -> Group:
    """It leaves out `vs debate`, to fit in 80 columns."""
    tables = []
    for task, lines in _by_task(rows).items():
        headings = [name for name in lines[0] if name != "vs debate" and any(line[name] for line in lines)]
        title = Text(task, style="bold")
        table = Table(title=title, title_justify="left", box=None, pad_edge=False, padding=(0, 1, 0, 0))
        for name in headings:
            width = max(*(len(line[name]) for line in lines), *map(len, name.split()))
            table.add_column(name, justify="left" if name == "method" else "right", width=width)
        for line in lines:
            table.add_row(*(line[name] for name in headings))
        tables += [table, Text()]
    return Group(*tables[:-1])


def summary_markdown(rows: Sequence[SummaryRow]) -> str:
    blocks = []
    for task, lines in _by_task(rows).items():
        grid = [list(lines[0]), ["---", *["--:"] * (len(lines[0]) - 1)], *(line.values() for line in lines)]
        blocks += [f"### {task}", "\n".join(f"| {' | '.join(line)} |" for line in grid)]
    note = "± is a standard error, clustered by problem. Gains are paired, in points, with 95% intervals."
    return "\n\n".join([*blocks, note]) + "\n"
