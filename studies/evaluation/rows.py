"""The rows of `eval/summary.json`."""

from typing import NotRequired, TypedDict

from .marks import Metric

BASELINES = ("single", "debate")
CONTROL = "self_trained"
"""A further baseline, in the few evaluations that have it."""


class PairedGain(TypedDict):
    n: int
    difference: float
    stderr: float
    interval: list[float]


class WinRate(TypedDict):
    """A method's open answers against one agent's. The counts are of pairs of answers."""

    n: int
    rate: float | None
    stderr: float | None
    interval: list[float] | None
    wins: int
    ties: int
    losses: int
    unjudged: int
    order_disagreement: float | None
    """The share of judgements that changed when the two answers changed places."""


class Confusion(TypedDict):
    labels: list[str]
    counts: list[list[int]]
    """A row for each gold label. A column for each label answered, and a last one for no answer."""


class SummaryRow(TypedDict):
    """One method on one task. Tokens are means for a problem. An optional count is left out at zero."""

    task: str
    method: str
    n: int
    accuracy: float | None
    stderr: float | None
    prompt_tokens: float
    completion_tokens: float
    unanswered: float
    truncated: float
    interval: list[float] | None
    metric: Metric
    versus: dict[str, PairedGain]
    unscored: int
    cost: NotRequired[float]
    rouge1: NotRequired[float]
    rouge2: NotRequired[float]
    rougeL: NotRequired[float]
    agreement: NotRequired[float]
    win_rate: NotRequired[WinRate]
    characters: NotRequired[float]
    macro_f1: NotRequired[float]
    confusion: NotRequired[Confusion]
    failed: NotRequired[int]
    empty: NotRequired[float]
    available: NotRequired[int]
    unfinished: NotRequired[int]
    no_verdict: NotRequired[int]
    no_gold: NotRequired[int]
    trained_on: NotRequired[int]


def score_of(row: SummaryRow) -> float | None:
    """The figure that the row's `stderr`, `interval` and `versus` are about."""
    return row.get("agreement", row["accuracy"])
