"""Teams or runs on the same problems, each against one of them."""

from typing import TypedDict

from ..evaluation.marks import Metric
from ..evaluation.notes import warnings
from ..evaluation.rows import SummaryRow
from ..evaluation.summary import Attempts, on_shared_problems, summary_rows

_OFTEN = 0.1


class Comparison(TypedDict):
    baseline: str
    """The `method` of the row that every gain is measured against."""
    rows: list[SummaryRow]
    warnings: list[str]
    """What a reader must know before trusting a figure."""


def compared(task: str, attempts: Attempts, metric: Metric, *baselines: str) -> Comparison:
    """On the problems that all have. The first of `baselines` is the one that is shown."""
    rows = summary_rows(task, on_shared_problems(attempts), metric, baselines)
    said = list(warnings(rows)) if rows else []
    if cut := [f"{row['truncated']:.0%} for {row['method']}" for row in rows if row["truncated"] >= _OFTEN]:
        said.append(f"The token limit cut many replies short, which may decide the order: {'; '.join(cut)}.")
    return Comparison(baseline=baselines[0], rows=rows, warnings=said)
