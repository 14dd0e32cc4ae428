"""Teams or runs on the same problems, each against one of them."""

from typing import TypedDict

from ..evaluation.marks import Metric
from ..evaluation.notes import warnings
from ..evaluation.rows import SummaryRow
from ..evaluation.summary import Attempts, on_shared_problems, summary_rows


class Comparison(TypedDict):
    baseline: str
    """The `method` of the row that every gain is measured against."""
    rows: list[SummaryRow]
    warnings: list[str]
    """What a reader must know before trusting a figure."""


def compared(task: str, attempts: Attempts, metric: Metric, *baselines: str) -> Comparison:
    """On the problems that all have. The first of `baselines` is the one that is shown."""
    rows = summary_rows(task, on_shared_problems(attempts), metric, baselines)
    return Comparison(baseline=baselines[0], rows=rows, warnings=list(warnings(rows)) if rows else [])
