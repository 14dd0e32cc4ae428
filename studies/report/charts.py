"""The report's charts, as SVG that can stand inside a page."""

from collections.abc import Mapping, Sequence
from io import StringIO
from itertools import cycle
from textwrap import fill
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ...trainers.lineage import kind_of
from ..display import escaped
from ..evaluation.rows import SummaryRow, score_of
from ..plots import token_axis, write
from .answer import tokens

_CURVES = {
    "sft": [("loss", "validation_loss")],
    "dpo": [("loss",), ("chosen_reward", "rejected_reward")],
    "grpo": [("reward", "right"), ("length", "limit"), ("flat_groups", "cut_short"), ("kl",)],
}


def inline(figure: Figure) -> Markup:
    write(figure, text := StringIO(), "svg")
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def accuracy_figure(rows: Sequence[SummaryRow]) -> Figure:
    """Each method's score with its interval, against its cost."""
    figure = Figure(figsize=(6.4, max(3.4, 0.23 * len(rows))), layout="constrained")
    axes = figure.subplots()
    points, names = [], []
    for row, cost, marker in zip(rows, cost_axis(axes, rows), cycle("osD^vP*Xh")):
        if (score := score_of(row)) is not None and row["interval"]:
            reach = [[abs(end - score)] for end in row["interval"]]
            points.append(axes.errorbar(cost, score, reach, fmt=marker, capsize=3))
            names.append(row["method"])
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_ylabel("score" if rows[0]["metric"] in ("judge", "rouge") else rows[0]["metric"])
    axes.spines[["top", "right"]].set_visible(False)
    add_legend(figure, points, names)
    return figure


def cost_axis(axes: Axes, rows: Sequence[SummaryRow]) -> list[float]:
    """Each row's place along it: in money if all have a price, and otherwise in tokens."""
    if all("cost" in row for row in rows) and any(costs := [1000 * row.get("cost", 0) for row in rows]):
        axes.set(xlabel="cost of 1,000 problems", xlim=(-0.05 * max(costs), 1.1 * max(costs)))
        return costs
    counts = [max(1, tokens(row)) for row in rows]
    token_axis(axes, "tokens a problem, in and out")
    axes.set_xlim(min(counts) / 2, max(counts) * 2)
    return counts


def add_legend(figure: Figure, points: Sequence[Any], names: Sequence[str]) -> None:
    """The names may be a user's, so none is read as mathematics."""
    shown = [fill(escaped(name), 36, max_lines=3) for name in names]
    for text in figure.legend(points, shown, loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)


def curve_figures(stage: str, rows: Sequence[Mapping[str, Any]]) -> list[Figure]:
    figures = []
    for names in _CURVES.get(kind_of(stage), _CURVES["sft"]):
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
