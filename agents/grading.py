"""Reading the answer out of a reply, and comparing answers."""

import re
from decimal import Decimal

from .problem import Problem

_NUMBER = re.compile(r"(?<![\w.)])-?\$?\d+(?:,\d{3})*(?:\.\d+)?|\d+(?:\.\d+)?")
_MARKER = re.compile(r"answer(?: is\b|\s*:)[:*\s]*|\\boxed\{|####", re.IGNORECASE)
_LETTER = re.compile(r"[(\s]*([A-Z])\b")


def read_answer(reply: str, problem: Problem, finished: bool = True) -> str | None:
    """The answer that a reply gives, in one spelling, or None.

    A reply that was cut short counts only where it states an answer and goes on past it.
    """
    reply = reply.rpartition("</think>")[2].replace("\u2212", "-")
    if not finished:
        reply = reply.rpartition("\n")[0]
    stated = [reply[marker.end() :].partition("\n")[0] for marker in _MARKER.finditer(reply)]
    for text in reversed(stated):
        if (answer := _spelling(text, problem)) is not None:
            return answer
    if finished and problem.kind == "number" and (numbers := _NUMBER.findall(reply)):
        return _spelling(numbers[-1], problem)
    return None


def same_answer(a: str, b: str, problem: Problem) -> bool:
    """Whether two answers from `read_answer` vote together."""
    return a == b


def is_correct(answer: str | None, problem: Problem) -> bool | None:
    """Whether an answer from `read_answer` is right, or None if the problem has no gold answer."""
    if problem.gold is None:
        return None
    return answer is not None and answer == _spelling(problem.gold, problem)


def _spelling(text: str, problem: Problem) -> str | None:
    if problem.kind == "number":
        found = _NUMBER.search(text)
        return found and f"{Decimal(re.sub('[$,]', '', found[0])).normalize() + 0:f}"
    if problem.kind == "choice":
        found = _LETTER.match(text)
        return found and found[1]
    return text.strip(" .*").casefold() or None
