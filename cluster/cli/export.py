"""`moot export`."""

import sys
from typing import Annotated, Literal

from cyclopts import Parameter


def export(
    run: Annotated[str, Parameter(name="DIR", help="The run folder.")],
    /,
    *,
    format: Annotated[
        Literal["jsonl", "messages", "parquet", "paper"],
        Parameter(help="Whole debates as `jsonl` or `parquet`, or training text as `messages` or `paper`."),
    ] = "jsonl",
    min_score: Annotated[
        float | None, Parameter(help="Only debates that the judges scored at least this high, from 0 to 1.")
    ] = None,
) -> None:
    """Write a run's finished debates to standard output."""
    from ...agents.errors import InputError
    from ...runtime.store.exports import export_debates

    if format == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is not text: redirect it, as in `> debates.parquet`.")
    export_debates(run, sys.stdout.buffer, format, min_score)
