"""`moot run`, and a command for each stage."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from shutil import which
from typing import Annotated, Any

from cyclopts import Parameter

from .options import TaskFlags

SUMMARIES = {
    "debate": "Debate problems and save the traces.",
    "sft": "Train a model on a run's debates.",
    "grpo": "Reinforce short, right answers in the SFT model.",
    "vectors": "Extract a steering vector for each agent.",
    "eval": "Compare methods on held-out problems.",
    "sweep": "Measure what each strength of steering does.",
}
RecipeName = Annotated[
    str | None, Parameter(help="A TOML file or a shipped name. The default is the run's own recipe.")
]
Out = Annotated[str, Parameter(help="The run folder: a path or an fsspec URL.")]
From = Annotated[str | None, Parameter(name="--from", help="Another run to take the earlier stages from.")]
DryRun = Annotated[bool, Parameter(help="Print the plan, a prompt and an estimate of the tokens, and stop.")]
_NO_FLAGS = TaskFlags()


def run(
    recipe: RecipeName = None,
    /,
    *,
    out: Out,
    start_from: From = None,
    dry_run: DryRun = False,
    flags: TaskFlags = _NO_FLAGS,
) -> None:
    """Do every stage of a recipe. Run again, it resumes."""
    done = _run(recipe, out, start_from, flags, (), dry_run)
    if done:
        from ...runtime.progress import console
        from ...studies.report.page import write_report

        console.print(f"\nThe report is {_relative(write_report(out))}")
    if "sft" in done:
        program = "moot" if which("moot") else _relative(sys.argv[0])
        print(f"\nServe the model with: {shlex.join([program, 'serve', out])}")


def stage_command(stage: str) -> Callable[..., None]:
    def command(
        recipe: RecipeName = None,
        /,
        *,
        out: Out,
        start_from: From = None,
        dry_run: DryRun = False,
        flags: TaskFlags = _NO_FLAGS,
    ) -> None:
        _run(recipe, out, start_from, flags, (stage,), dry_run)

    command.__doc__ = SUMMARIES[stage]
    return command


def _run(
    source: str | None, out: str, start_from: str | None, flags: TaskFlags, stages: Any, dry_run: bool
) -> dict[str, Any]:
    from ...runtime.store.run import Run
    from ...studies.evaluation.tables import summary_table
    from ..pipeline.run import run_recipe
    from .terminal import printable, results

    # Flags that name what to debate are a recipe of their own: a pilot's --limit must not outlive it.
    restated = (flags.problems or flags.model) and stages in ((), ("debate",))
    runs = [Run(url) for url in (out, start_from) if url and not restated]
    stored = next((run.read_json("recipe.json") for run in runs if run.exists("recipe.json")), None)
    if stages == ("eval",):
        recipe, task = flags.apply_to_eval(source or stored)
    else:
        recipe, task = flags.apply(source or stored), None
    if dry_run:
        from ..pipeline.dry_run import plan

        for line in plan(recipe, out, stages, start_from, task):
            results.print(printable(line))
        return {}
    done = run_recipe(recipe, out, stages, start_from, task)
    if "eval" in done:
        results.print(summary_table(done["eval"]), soft_wrap=False)
    if "sweep" in done:
        from ...studies.sweep.display import meaning, sweep_table

        results.print(sweep_table(done["sweep"]), f"\n{meaning(done['sweep'])}", soft_wrap=False)
    if (last := list(done)[-1]) not in ("eval", "sweep"):
        results.print_json(data=done[last])
    return done


def _relative(path: str) -> str:
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path
