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
        Parameter(help="The kind of answer. The default follows from the question."),
    ] = None,
    recipe: Annotated[str | None, Parameter(help="A recipe whose model, agents and rules to use.")] = None,
    flags: ModelFlags = _NO_FLAGS,
) -> None:
    """Hold one debate, streamed to the terminal."""
    from ...agents.errors import InputError
    from ...agents.problem import Problem
    from ...agents.tasks.kinds import infer_kind
    from ...runtime.scheduler.local import debate_here
    from ..terminal import LiveDebate, results, verdict_line

    if not question.strip():
        raise InputError("The question is empty.")
    problem = Problem("ask", question, kind=kind or infer_kind(question, None))
    trace = debate_here(flags.apply(recipe).team(), problem, LiveDebate())
    results.print(verdict_line(trace), style="bold")
