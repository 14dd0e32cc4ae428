"""`moot export`."""

import sys
from typing import Annotated, Literal

from cyclopts import Parameter


def export(
    run: Annotated[str, Parameter(name="DIR", help="The run folder.")],
    /,
    *,
    format: Annotated[
        Literal["jsonl", "parquet", "chat", "preferences", "messages", "paper"],
        Parameter(
            help="Whole debates as `jsonl` or `parquet`, winning replies as `chat`, winners beside losers as "
            "`preferences`, or tagged debates as `messages` or `paper`."
        ),
    ] = "jsonl",
    min_score: Annotated[
        float | None, Parameter(help="Only debates that the judges scored at least this high, from 0 to 1.")
    ] = None,
) -> None:
    """Write a run's finished debates to standard output."""
    from ...agents.errors import InputError
    from ...runtime.progress import console
    from ...runtime.store.exports import export_debates

    if format == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is not text: redirect it, as in `> debates.parquet`.")
    if left_out := export_debates(run, sys.stdout.buffer, format, min_score):
        lacking = {"chat": " or a wrong one", "preferences": ", a wrong one, or no reply that lost"}
        console.print(f"Debates left out because they have no verdict{lacking.get(format, '')}: {left_out:,}")
