"""A trained model's chat skills beside its base model's."""

from collections.abc import Iterable
from statistics import fmean
from typing import TypedDict

from ...agents.debate.trace import Trace
from ...agents.debate.transcript import untagged
from ...trainers.chat.checks import chat_checks
from .marks import Attempt
from .summary import paired_gain


class ChatScores(TypedDict):
    checks: str
    """`instructions`, `follow_ups` or `all`."""
    n: int
    base: float
    internalized: float
    interval: list[float]
    """Of the paired difference."""


def chat_scores(base: Iterable[Trace], trained: Iterable[Trace]) -> list[ChatScores]:
    """A reply that was cut short is marked as far as it goes, so that brevity alone earns nothing."""
    sides, rows = [_marked(base), _marked(trained)], []
    for name in ("instructions", "follow_ups", "all"):
        old, new = ([each for each in side if name in ("all", each.problem.category)] for side in sides)
        gain, scores = paired_gain(new, old), [fmean(each.mark or 0 for each in side) for side in (old, new)]
        assert gain
        rows.append(
            ChatScores(
                checks=name, n=len(new), base=scores[0], internalized=scores[1], interval=gain["interval"]
            )
        )
    return rows


def describe_chat(row: ChatScores) -> str:
    low, high = (100 * end for end in row["interval"])
    return (
        f"Chat, {row['checks'].replace('_', '-')}: {row['internalized']:.1%} of {row['n']} checks, against "
        f"{row['base']:.1%} for the base model (a difference of {low:+.1f} to {high:+.1f} points)."
    )


def _marked(traces: Iterable[Trace]) -> list[Attempt]:
    replies = {trace.problem.id: trace.answer or untagged(trace.turns[0].text) for trace in traces}
    return [
        Attempt(check.problem, 0, reply, {"accuracy": float(check.passes(reply))}, {})
        for check in chat_checks()
        for reply in [replies.get(check.problem.id, "")]
    ]
