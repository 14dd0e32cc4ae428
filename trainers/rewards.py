"""GRPO's reward: format_weight * well_formed + right_verdict, on a completion cut at the current limit."""

from ..agents.grading import is_correct, read_answer
from ..agents.problem import Problem
from ..agents.trace_text import CONSENSUS, END, TAG, verdict_text


def well_formed(text: str, problem: Problem) -> float:
    """1 for any rung of the ladder: a tag first, one consensus that states an answer, then the end."""
    found = TAG.findall(text)
    in_order = TAG.match(text) and found[-2:] == [CONSENSUS, END] and found.count(CONSENSUS) == 1
    return float(bool(in_order) and _final_answer(text, problem) is not None)


def right_verdict(text: str, problem: Problem) -> float:
    """1 if the completion finished and its verdict is right. A right number in passing earns nothing."""
    return float(bool(is_correct(_final_answer(text, problem), problem)))


def _final_answer(text: str, problem: Problem) -> str | None:
    verdict = verdict_text(text) if text.endswith(END) else None
    return read_answer(verdict, problem) if verdict else None
