"""Accuracy and cost from stored traces."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from statistics import fmean, stdev
from typing import Any

from rich.table import Table
from rich.text import Text

from ..agents.trace import Trace


def summarise(task: str, method: str, traces: Iterable[Trace]) -> dict[str, Any]:
    """One row of the summary. A problem's samples are averaged first, which clusters the error."""
    by_problem: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    for trace in traces:
        measures = (trace.correct is True, trace.answer is None, trace.prompt_tokens, trace.completion_tokens)
        by_problem[trace.problem.id].append(measures)
    means = [[fmean(column) for column in zip(*samples, strict=True)] for samples in by_problem.values()]
    correct, unanswered, prompt, completion = zip(*means, strict=True)
    return {
        "task": task,
        "method": method,
        "n": len(correct),
        "accuracy": fmean(correct),
        "stderr": stdev(correct) / sqrt(len(correct)) if len(correct) > 1 else None,
        "prompt_tokens": fmean(prompt),
        "completion_tokens": fmean(completion),
        "unanswered": fmean(unanswered),
    }


def summary_table(rows: Sequence[dict[str, Any]]) -> Table:
    table = Table("task", "method", box=None, pad_edge=False)
    for heading in ("n", "accuracy", "no answer", "tokens in", "tokens out"):
        table.add_column(heading, justify="right")
    for row in rows:
        error = "" if row["stderr"] is None else f" ± {100 * row['stderr']:.1f}"
        cells = [str(row["n"]), f"{row['accuracy']:.1%}{error}", f"{row['unanswered']:.0%}"]
        tokens = [f"{row[name]:,.0f}" for name in ("prompt_tokens", "completion_tokens")]
        table.add_row(Text(row["task"]), row["method"], *cells, *tokens)
    return table
