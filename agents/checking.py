"""A user's own checker, which decides correctness in place of a gold answer."""

from .config import TaskSettings
from .plugins import FunctionRef, load_function
from .problem import Checker
from .user_code import code_digest


def checker_of(task: TaskSettings) -> Checker | None:
    """What each of a task's problems carries."""
    if task.checker is None:
        return None
    name = task.checker
    function = name if isinstance(name, FunctionRef) else FunctionRef.of(name, load_function(name))
    return Checker(f"{name} {code_digest(function):016x}", function)
