"""`moot ask`."""

from dataclasses import replace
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
    from ...agents.debate.pooling import closest_answer
    from ...agents.errors import InputError
    from ...agents.problem import Problem
    from ...agents.tasks.arithmetic import is_sum
    from ...agents.tasks.kinds import infer_kind
    from ...runtime.progress import console
    from ...runtime.scheduler.local import hold_debate
    from ..terminal import LiveDebate, results, verdict_line

    if not question.strip():
        raise InputError("The question is empty.")
    # The default task's worked examples are sums, which would mislead on any other question.
    source = recipe or (None if is_sum(question) else {"debate": {"examples": 0}})
    problem = Problem("ask", question, kind=kind or infer_kind(question, None))
    trace = hold_debate(flags.apply(source).team(), problem, LiveDebate())
    # Free-form answers seldom match word for word, though they say the same.
    free_form = kind is None and problem.kind == "text" and trace.rounds
    if trace.answer is None and free_form and (closest := closest_answer(trace.rounds[-1])):
        console.print("No answer has a majority word for word. This one is closest to the others.")
        trace = replace(trace, answer=closest)
    results.print(verdict_line(trace), style="bold")
