"""The one grader behind votes, rewards, evaluation and `moot grade`.

Each kind of answer has a module with four functions: `stated` reads a statement such as "the answer is …",
`unstated` reads a reply that has none, `same` compares two answers, and `gold` reads the gold answer.
"""

from ..problem import Problem
from . import choice, estimate, latex, number, text
from .statements import statements, visible

_KINDS = {"number": number, "choice": choice, "text": text, "math": latex, "estimate": estimate}
_VERDICT_OPENING = "The answer is "


def read_answer(reply: str, problem: Problem, finished: bool = True) -> str | None:
    """The answer that a reply gives, in one spelling, or None. The last answer that it states stands.

    A reply that was cut short counts only where it states an answer and goes on past it.
    """
    reply = visible(reply)
    if problem.kind == "open":
        return _whole(reply) if finished else None
    kind = _KINDS[problem.kind]
    for statement in statements(reply, finished):
        if (answer := kind.stated(statement, problem)) is not None:
            return answer or None
    return (kind.unstated(reply.rstrip(), problem) or None) if finished else None


def _whole(reply: str) -> str | None:
    """An open answer is the whole reply, less the frame that a trace puts around its verdict."""
    reply = reply.strip()
    if reply.startswith(_VERDICT_OPENING):
        reply = reply.removeprefix(_VERDICT_OPENING).removesuffix(".")
    return reply or None


def same_answer(a: str, b: str, problem: Problem) -> bool:
    """Whether two answers from `read_answer` vote together."""
    return a == b or (problem.kind != "open" and _KINDS[problem.kind].same(a, b))


def gold_answer(problem: Problem) -> str | None:
    """The gold answer as `read_answer` would spell it, or None if there is none or it is not of its kind."""
    if problem.gold is None or problem.kind == "open":
        return problem.gold
    return _KINDS[problem.kind].gold(problem)


def is_correct(answer: str | None, problem: Problem) -> bool | None:
    """Whether an answer from `read_answer` is right. None if there is no gold answer, or a judge must say."""
    if problem.gold is None or problem.kind == "open":
        return None
    if answer is None or (gold := gold_answer(problem)) is None:
        return False
    return estimate.near(answer, gold) if problem.kind == "estimate" else same_answer(answer, gold, problem)
