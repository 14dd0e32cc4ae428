"""Who disagreed with a verdict: a reply that lost, and how far the agents agreed."""

from collections.abc import Sequence

from ..grading import same_answer
from .trace import Trace, Turn


def losing_turn(trace: Trace) -> Turn | None:
    """A finished turn that did not reach the verdict. One with another answer goes before one with none."""
    turns = [turn for turns in trace.rounds for turn in turns]
    losers = [t for t in turns if t.finish_reason == "stop" and t.text.strip() and not _agrees(t, trace)]
    return min(losers, key=lambda turn: turn.answer is None, default=None)


def agreement(trace: Trace, turns: Sequence[Turn]) -> float:
    """The share of the agents whose last one of these turns gave the verdict. With no verdict, it is 0."""
    latest = {turn.agent: turn for turn in turns}.values()
    return sum(_agrees(turn, trace) for turn in latest) / (len(latest) or 1)


def _agrees(turn: Turn, trace: Trace) -> bool:
    if turn.answer is None or trace.answer is None:
        return False
    return same_answer(turn.answer, trace.answer, trace.problem)
