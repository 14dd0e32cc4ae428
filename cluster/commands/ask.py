"""`moot ask`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from .options import ModelFlags

_NO_FLAGS = ModelFlags()


def ask(
    question: str,
    /,
    *,
    kind: Annotated[
        Literal["number", "choice", "text", "math", "estimate", "open"] | None,
        Parameter(help="The kind of answer. The default is `number` for a sum, and otherwise `text`."),
    ] = None,
    recipe: Annotated[str | None, Parameter(help="A recipe whose model, agents and rules to use.")] = None,
    flags: ModelFlags = _NO_FLAGS,
) -> None:
    """Hold one debate, streamed to the terminal."""
    from ...agents.arithmetic import is_sum
    from ...agents.errors import InputError
    from ...agents.problem import Problem
    from ...runtime.debates import hold_debate
    from ..terminal import LiveDebate, results, verdict_line

    if not question.strip():
        raise InputError("The question is empty.")
    # The default task's worked examples are sums, which would mislead on any other question.
    source = recipe or (None if is_sum(question) else {"debate": {"examples": 0}})
    problem = Problem("ask", question, kind=kind or ("number" if is_sum(question) else "text"))
    results.print(verdict_line(hold_debate(flags.apply(source).team(), problem, LiveDebate())), style="bold")
