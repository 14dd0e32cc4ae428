"""`moot doctor`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ...agents.errors import MootError
from .options import TaskFlags

if TYPE_CHECKING:
    from ..doctor.findings import CheckResult

_NO_FLAGS = TaskFlags()


def doctor(
    recipe: str | None = None,
    /,
    *,
    out: str | None = None,
    random_weights: bool = False,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    flags: TaskFlags = _NO_FLAGS,
) -> None:
    """Try each part of a run briefly on this hardware.

    Args:
        recipe: A TOML file or a shipped name.
        out: The folder that the run would use, which every node must write to. Nothing stays in it.
        random_weights: Give the model's architecture random weights, and download none.
        as_json: Print JSON.
    """
    from ...runtime.progress import console
    from ..doctor.examination import Examination
    from ..doctor.findings import Checklist
    from ..terminal import printable, results

    checks = Checklist(lambda result: (console if as_json else results).print(printable(_line(result))))
    with Examination(flags.apply(recipe), out, random_weights, checks) as examination:
        examination.run()
    hours = examination.hours()
    if as_json:
        rows = [asdict(result) for result in checks.results]
        rows = [row | row.pop("finding") for row in rows]
        print(json.dumps({"checks": rows, "hours": hours}, indent=2))
    elif hours:
        stages = ", ".join(f"{stage} {each:,.1f}" for stage, each in hours.items())
        results.print(
            f"\nExpected hours, if every reply runs to its limit: {sum(hours.values()):,.1f} ({stages})"
        )
    if checks.failed:
        raise MootError(
            f"These checks failed: {', '.join(checks.failed)}. MOOT_DEBUG=1 shows their tracebacks."
        )


def _line(result: "CheckResult") -> str:
    finding, figures = result.finding, []
    if finding.tokens_per_second:
        figures.append(f"{finding.tokens_per_second:,.0f} tokens a second")
    if finding.peak_gb:
        figures.append(f"peak {finding.peak_gb:.1f} GB")
    measured = f" ({', '.join(figures)})" if figures else ""
    return f"{result.status:8} {result.name}: {finding.detail}{measured}"
