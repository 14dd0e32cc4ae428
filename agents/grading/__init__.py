"""The one grader behind votes, rewards, evaluation and `moot grade`.

Each kind of answer has a module with five functions: `stated` reads a statement such as "the answer is …",
`unstated` reads a reply that has none, `gold` reads the gold answer, `meets` compares an answer with that,
and `same` compares two answers. A problem with labels is read by `labels`, whatever its kind. An open answer
is the `whole` reply.
"""

from functools import cache
from importlib import import_module
from types import ModuleType

from ..problem import Problem
from ..reasoning import split_reasoning
from .remarks import without_remarks
from .statements import HEDGED, Statement, statements, visible

_MODULES = {"math": "latex", "open": "whole"}


@cache
def _module(kind: str) -> ModuleType:
    """Each is loaded when it is needed, since compiling their patterns would slow every command's start."""
    return import_module(f".{_MODULES.get(kind, kind)}", __name__)


def _reader(problem: Problem) -> ModuleType:
    return _module("labels" if problem.labels and problem.kind != "open" else problem.kind)


def read_answer(reply: str, problem: Problem, finished: bool = True) -> str | None:
    """The answer that a reply gives, in one spelling, or None. The last answer that it states stands.

    A reply that was cut short counts only where it states an answer and goes on past it.
    """
    reader = _reader(problem)
    if problem.kind == "open":
        return reader.read(split_reasoning(reply).text) if finished else None
    reply = visible(reply)
    for statement in without_remarks(statements(reply, finished), problem):
        read = _several_boxes if len(statement.boxes) > 1 else reader.stated
        if (answer := read(statement, problem)) is not None:
            return answer or None
    return (reader.unstated(reply.rstrip(), problem) or None) if finished else None


def _several_boxes(statement: Statement, problem: Problem) -> str | None:
    """Boxes that differ are the parts of one answer where an answer can be a list, and otherwise a hedge."""
    reader = _reader(problem)
    read = (reader.stated(statement._replace(text=box), problem) for box in statement.boxes)
    parts = [part for part in read if part is not None]
    if all(reader.same(part, parts[-1]) for part in parts):
        return parts[-1] if parts else None
    may_be_a_list = problem.kind in ("math", "text") and not problem.labels
    return ", ".join(parts) if may_be_a_list and HEDGED not in parts else HEDGED


def same_answer(a: str, b: str, problem: Problem) -> bool:
    """Whether two answers from `read_answer` vote together."""
    return a == b or _reader(problem).same(a, b)


def gold_answer(problem: Problem) -> str | None:
    """The gold answer as `read_answer` would spell it, or None if there is none or it is not of its kind."""
    if problem.gold is None or problem.kind == "open":
        return problem.gold
    return _reader(problem).gold(problem)


def is_correct(answer: str | None, problem: Problem) -> bool | None:
    """Whether an answer from `read_answer` is right. None if there is no gold answer, or a judge must say."""
    if problem.gold is None or problem.kind == "open":
        return None
    if answer == problem.gold:
        return True
    reader = _reader(problem)
    if answer is None or (gold := reader.gold(problem)) is None:
        return False
    return answer == gold or reader.meets(answer, gold)
