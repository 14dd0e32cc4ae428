"""Whether a verdict is right: by a user's own checker where the task has one, else by the gold answer."""

from .config import TaskSettings
from .debate.trace import Trace
from .debate.transcript import winning_reply
from .errors import InputError
from .grading import is_correct
from .plugins import FunctionRef, call_in_thread, load_function
from .problem import Checker, Problem
from .user_code import code_digest


def checker_of(task: TaskSettings) -> Checker | None:
    """What each of a task's problems carries."""
    if task.checker is None:
        return None
    name = task.checker
    function = name if isinstance(name, FunctionRef) else FunctionRef.of(name, load_function(name))
    return Checker(f"{name} {code_digest(function):016x}", function)


async def check(problem: Problem, reply: str) -> bool | None:
    """What the problem's checker says of a reply. None means that it cannot tell."""
    assert problem.checker and problem.checker.function
    name = problem.checker.function
    verdict = await call_in_thread(name.load(), problem, reply)
    if verdict is None:
        return None
    if verdict not in (True, False):
        raise InputError(f"The checker {name} returned {verdict!r:.80}: it must return True, False or None.")
    return bool(verdict)


async def verdict_is_right(trace: Trace) -> bool | None:
    if not trace.problem.checker:
        return is_correct(trace.answer, trace.problem)
    reply = winning_reply(trace)
    return False if reply is None else await check(trace.problem, reply)
