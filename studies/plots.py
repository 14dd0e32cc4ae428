"""Charts, as matplotlib figures that need no display."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from ..agents.errors import InputError
from .stats import Statistic
from .team.results import TeamStudy

FORMATS = (".svg", ".png", ".pdf")
_NO_METADATA = dict.fromkeys(["Date", "Creator", "Format", "Type"])


def curve(axes: Axes, x: Sequence[float], y: Sequence[Statistic], label: str, **style: Any) -> None:
    """A line through the values, with their intervals as a band."""
    (line,) = axes.plot(x, [point.value for point in y], label=label, **style)
    low, high = zip(*(point.interval or (point.value, point.value) for point in y), strict=True)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.12, linewidth=0)


def team_figure(found: TeamStudy) -> Figure:
    """Accuracy against size and against cost."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    by_size, by_cost = figure.subplots(1, 2)
    _against_size(by_size, found)
    _against_cost(by_cost, found)
    for axes in (by_size, by_cost):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize="small")
    by_size.set_ylabel("within a factor of ten" if found.estimates else "accuracy")
    return figure


def _against_size(axes: Axes, found: TeamStudy) -> None:
    rows = found.sizes
    sizes = [row.n for row in rows]
    curve(axes, sizes, [row.vote for row in rows], found.combined_by.replace("_", " "), marker=".")
    curve(axes, sizes, [row.pass_at_n for row in rows], "pass@N", marker=".")
    if found.forecast and found.forecast.pilot:
        predicted = [(row.n, row.predicted.value) for row in found.forecast.pilot.sizes]
        axes.plot(*zip(*predicted, strict=True), "k--", linewidth=1, label="predicted from five replies")
    if len(found.members) > 1:
        axes.axhline(max(found.members.values()), color="grey", linestyle=":", label="best member")
    axes.set_xlabel("team size")
    axes.locator_params(axis="x", integer=True)


def _against_cost(axes: Axes, found: TeamStudy) -> None:
    unit, rows = found.tokens_per_reply or 1, found.sizes
    curve(axes, [row.n * unit for row in rows], [row.vote for row in rows], "one round", marker=".")
    points = defaultdict(list)
    if found.forecast:
        if ahead := found.forecast.advice.sizes[len(rows) - 1 :]:
            costs, label = [row.n * unit for row in ahead], "predicted" if len(ahead) > 1 else ""
            curve(axes, costs, [row.accuracy for row in ahead], label, color="C0", linestyle="--")
        for team in found.forecast.adaptive or ():
            points["adaptive, by lead"].append((team.samples.value * unit, team.accuracy.value))
    for arm in found.arms or ():
        method = arm.method.replace("_", " ")
        label = f"{method}, round {arm.round}" if arm.round > 1 else method
        points[label].append((arm.tokens, arm.accuracy.value))
    for colour, (label, pairs) in enumerate(points.items(), 2):
        axes.plot(*zip(*pairs, strict=True), "o-", color=f"C{colour}", markersize=4, linewidth=1, label=label)
    token_axis(axes, "tokens an item" if found.tokens_per_reply else "replies an item")


def token_axis(axes: Axes, label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot draw {path}: its name must end in {', '.join(FORMATS)}.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot draw {path}: there is no folder {path.parent}.")


def save(figure: Figure, path: Path) -> None:
    check_picture(path)
    write(figure, path, path.suffix.lower()[1:])


def write(figure: Figure, target: Path | IO[Any], format: str) -> None:
    # Text stays text, which keeps an SVG small, and fixed ids keep it the same from run to run.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "moot"}):
        figure.savefig(target, format=format, metadata=_NO_METADATA if format == "svg" else None)
