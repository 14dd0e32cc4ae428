"""What a search found, as `tune/summary.json` holds it."""

from typing import TypedDict

from ..compare.results import Comparison, compared
from ..evaluation.marks import Metric
from ..evaluation.rows import SummaryRow
from .evidence import Evidence
from .grid import TeamKind


class TunedAgent(TypedDict):
    persona: str
    model: str


class Tuning(TypedDict):
    best: str
    """The team that was chosen, on training problems alone."""
    kind: TeamKind
    recipe: str
    """Where its recipe is."""
    report: str
    agents: dict[str, TunedAgent]
    """What each letter of a team's name stands for."""
    held_out: Comparison
    """The finalists, against the recipe's own team and against the best agent."""
    single: str
    """That agent."""
    training: list[SummaryRow]
    """Every team, on the training problems that it had before it was dropped, against the recipe's own."""
    untried: list[str]
    """The teams that the budget did not cover."""
    tokens: int
    cost: float
    """What the run has spent."""


def training_rows(task: str, evidence: Evidence, metric: Metric, own: str) -> list[SummaryRow]:
    """Those that lasted longest come first."""
    pairs = ({team: each, own: evidence.attempts[own]} for team, each in evidence.attempts.items())
    rows = [compared(task, pair, metric, own)["rows"][0] for pair in pairs]
    return sorted(rows, key=lambda row: (-row["n"], -(row["accuracy"] or 0)))
