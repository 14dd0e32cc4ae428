"""The report's charts, as SVG that can stand inside a page."""

from collections.abc import Mapping, Sequence
from io import StringIO
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..evaluation.rows import SummaryRow, score_of
from ..plots import token_axis, write
from .answer import tokens

_CURVES = {
    "sft": [("loss", "validation_loss")],
    "grpo": [("reward", "right"), ("length", "limit"), ("flat_groups", "cut_short"), ("kl",)],
}


def inline(figure: Figure) -> Markup:
    write(figure, text := StringIO(), "svg")
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def accuracy_figure(rows: Sequence[SummaryRow]) -> Figure:
    """Each method's score with its interval, against its tokens."""
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    markers = iter("osD^vP*Xh")
    for row in rows:
        if (score := score_of(row)) is not None and row["interval"] and (marker := next(markers, None)):
            reach = [[abs(end - score)] for end in row["interval"]]
            axes.errorbar(max(1, tokens(row)), score, reach, fmt=marker, capsize=3, label=row["method"])
    token_axis(axes, "tokens a problem, in and out")
    axes.margins(x=0.15)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_ylabel("score" if rows[0]["metric"] in ("judge", "rouge") else rows[0]["metric"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def curve_figures(stage: str, rows: Sequence[Mapping[str, Any]]) -> list[Figure]:
    figures = []
    for names in _CURVES.get(stage, _CURVES["sft"]):
        known = {name: [(r["step"], r[name]) for r in rows if r.get(name) is not None] for name in names}
        if lines := {name: points for name, points in known.items() if points}:
            figures.append(figure := Figure(figsize=(4, 2.4), layout="constrained"))
            axes = figure.subplots()
            for name, points in lines.items():
                dots = "." if len(points) < 50 else ""
                axes.plot(*zip(*points, strict=True), marker=dots, linewidth=1, label=name.replace("_", " "))
            axes.set_xlabel("step")
            axes.locator_params(axis="x", integer=True)
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False, fontsize="small")
    return figures
