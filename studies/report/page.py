"""Gathering whatever a run has, and writing its page."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ...agents.debate.personas import label
from ...agents.debate.trace import Trace
from ...agents.grading import is_correct
from ...agents.urls import without_secrets
from ...runtime.store.folder import Folder
from ...runtime.store.run import Run
from ...trainers.distributed.curves import read_curves
from ..evaluation.methods import TRAINED
from ..evaluation.summary import SummaryRow
from ..evaluation.tables import cells
from .answer import meaning
from .charts import accuracy_figure, curve_figures, inline
from .debates import MOVES, changed, moves, read_debates
from .sections import fingerprint_section, sweep_sections, team_section
from .status import StageStatus, progress_of, stage_rows

NAME = "report.html"
_BROWSER_BYTES = 6_000_000
_BROWSER_DEBATES = 500
_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    label=label, is_correct=is_correct, changed=changed, progress_of=progress_of, zip=zip
)


def write_report(folder: str | Path) -> str:
    """Write report.html in a run, finished or not, and return where it is."""
    run = Run(folder)
    stages = stage_rows(run)
    source, stage = _debates_stage(run, stages)
    debates = stage and read_debates(stage)
    sample = debates.sample if debates else []
    trained = {name: read_curves(found) for name in TRAINED.values() if (found := run.find(name))}
    page = _TEMPLATES.get_template("report.html").render(
        name=run.url.rpartition("/")[2],
        tasks=list(_tasks(run)),
        source=source,
        totals=debates.totals if debates else None,
        sampled=len(sample),
        move_names=MOVES.values(),
        moves=moves(sample),
        curves={name: list(map(inline, curve_figures(name, rows))) for name, rows in trained.items() if rows},
        sweeps=list(sweep_sections(run)),
        team=team_section(run, sample),
        fingerprint=fingerprint_section(sample),
        stages=stages,
        browser=list(_browser(sample)),
        recipe=without_secrets(json.dumps(run.read_json("recipe.json"), indent=2))
        if run.exists("recipe.json")
        else None,
        versions=run.about["versions"],
    )
    run.write(NAME, page.encode())
    return f"{run}/{NAME}"


def _debates_stage(run: Run, stages: Sequence[StageStatus]) -> tuple[str, Folder | None]:
    """The run's own debates, or else those of its evaluation."""
    names = [row["stage"] for row in stages if row.get("debates")]
    name = next((name for name in names if name.rpartition("/")[2] == "debate"), "")
    return name, run.find(name) if name else None


def _tasks(run: Run) -> Iterator[dict[str, object]]:
    summary: list[SummaryRow] = run.read_json("eval/summary.json") if run.exists("eval/summary.json") else []
    for task in dict.fromkeys(row["task"] for row in summary):
        rows = [row for row in summary if row["task"] == task]
        chart = inline(accuracy_figure(rows)) if any(row["interval"] for row in rows) else ""
        headings, lines = list(cells(rows[0])), [cells(row).values() for row in rows]
        yield {"name": task, "meaning": meaning(rows), "chart": chart, "headings": headings, "rows": lines}


def _browser(sample: Sequence[Trace]) -> Iterator[Markup]:
    template, room = _TEMPLATES.get_template("debate.html"), _BROWSER_BYTES
    for trace in sample[:_BROWSER_DEBATES]:
        shown = template.render(trace=trace)
        if (room := room - len(shown.encode())) < 0:
            return
        yield Markup(shown)
