"""The one grader behind votes, rewards, evaluation and `moot grade`.

Each kind of answer has a module with four functions: `stated` reads a statement such as "the answer is …",
`unstated` reads a reply that has none, `same` compares two answers, and `gold` reads the gold answer.
A problem with labels is read by `labels`, whatever its kind. An open answer is the `whole` reply.
"""

from collections.abc import Callable
from types import ModuleType

from ..problem import Problem
from ..reasoning import split_reasoning
from . import choice, estimate, labels, latex, number, text, whole
from .remarks import without_remarks
from .statements import HEDGED, Statement, statements, visible

_KINDS = {"number": number, "choice": choice, "text": text, "math": latex, "estimate": estimate}
_MEETS_GOLD: dict[ModuleType, Callable[[str, str], bool]] = {estimate: estimate.near, latex: latex.meets}


def _reader(problem: Problem) -> ModuleType:
    return labels if problem.labels else _KINDS[problem.kind]


def read_answer(reply: str, problem: Problem, finished: bool = True) -> str | None:
    """The answer that a reply gives, in one spelling, or None. The last answer that it states stands.

    A reply that was cut short counts only where it states an answer and goes on past it.
    """
    if problem.kind == "open":
        return whole.read(split_reasoning(reply).text) if finished else None
    reply, reader = visible(reply), _reader(problem)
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
    return ", ".join(parts) if reader in (latex, text) and HEDGED not in parts else HEDGED


def same_answer(a: str, b: str, problem: Problem) -> bool:
    """Whether two answers from `read_answer` vote together."""
    return a == b or (whole if problem.kind == "open" else _reader(problem)).same(a, b)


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
    if answer is None or (gold := gold_answer(problem)) is None:
        return False
    reader = _reader(problem)
    return _MEETS_GOLD.get(reader, reader.same)(answer, gold)
