"""What a search found, in words, tables and charts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from matplotlib.figure import Figure

from ...agents.wording import counted
from ..compare.display import Passage, cells_of, passage_of
from ..evaluation.rows import SummaryRow
from ..evaluation.tables import Grid
from ..report.answer import by_gain
from ..report.charts import add_legend, cost_axis
from .results import Tuning

_ADVICE = {"single": "Use one agent", "vote": "Just vote", "debate": "Use a debate"}
_FEW_PROBLEMS = 100
_RETRY = " Run again to retry them."
"""An evaluation asks for a missing score again, and a search does not."""


def outcome_passage(found: Tuning) -> Passage:
    passage = passage_of(found["held_out"], "", " ".join(_advice(found)), "team")
    letters = [[letter, agent["persona"], agent["model"]] for letter, agent in found["agents"].items()]
    spent = f"{found['tokens']:,} tokens" + (f" and a cost of {found['cost']:,.4g}" if found["cost"] else "")
    tried, problems = len(found["training"]) - len(found["untried"]), found["training"][0]["n"]
    search = (
        f"The search tried {counted(tried, 'team')} on up to {counted(problems, 'other problem')}, and chose "
        f"before it asked any of these. In all it spent {spent}."
    )
    return replace(
        passage,
        warnings=[*(each.removesuffix(_RETRY) for each in passage.warnings), *_doubts(found)],
        grids=[*passage.grids, Grid(["agent", "persona", "model"], letters, "The agents")],
        notes=[*passage.notes, search],
    )


def search_passage(found: Tuning) -> Passage:
    rows, own = _tried(found), found["held_out"]["baseline"]
    lines = [{"team": "", "problems": f"{row['n']:,}"} | cells_of(row, rows, own, "team") for row in rows]
    note = (
        "Each team is on the training problems that it had before it was dropped, and its gain is against "
        f"{own} on those. The best of many teams owes some of its score to luck, so trust only the held-out "
        "figures."
    )
    return Passage("The search", grids=[Grid.of(lines)], chart=partial(_search_figure, found), notes=[note])


def _advice(found: Tuning) -> Iterator[str]:
    best, own = found["best"], found["held_out"]["baseline"]
    rows = {row["method"]: row for row in found["held_out"]["rows"]}
    yield f"{_ADVICE[found['kind']]}: {best}{', which is the team that you have' if best == own else ''}."
    roles = {found["single"]: "the best agent", own: "your team"}
    others = [other for other in roles if other in rows[best]["versus"]]
    for opening, other in zip(("On held-out problems it", "It"), others, strict=False):
        yield by_gain(rows[best], rows[other], (opening, roles[other]))


def _doubts(found: Tuning) -> Iterator[str]:
    gains = {row["method"]: row["versus"].get(found["best"]) for row in found["held_out"]["rows"]}
    if better := [team for team, gain in gains.items() if gain and gain["interval"][0] > 0]:
        yield f"On held-out problems it is beaten by {' and by '.join(better)}."
    if untried := len(found["untried"]):
        yield (
            f"The budget did not cover {untried:,} of the costlier teams. To try them, use a new --out with "
            "--from this run and a larger budget, or shorten the lists in [tune]."
        )
    if (problems := found["training"][0]["n"]) < _FEW_PROBLEMS:
        yield (
            f"The choice rests on {counted(problems, 'training problem')}, which can show only a large gain, "
            "so it favours cheap teams. Give it more problems or a larger budget."
        )


def _tried(found: Tuning) -> list[SummaryRow]:
    return [row for row in found["training"] if row["method"] not in found["untried"]]


def _search_figure(found: Tuning) -> Figure:
    """Gains, since teams that had different problems cannot be compared by their scores."""
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes, rows, own = figure.subplots(), _tried(found), found["held_out"]["baseline"]
    groups: dict[str, list[tuple[float, float]]] = {"dropped early": [], "in the last round": []}
    for row, cost in zip(rows, cost_axis(axes, rows), strict=True):
        name = "in the last round" if row["n"] == rows[0]["n"] else "dropped early"
        name = {own: "your team", found["best"]: "chosen"}.get(row["method"], name)
        gain = row["versus"][own]["difference"] if own in row["versus"] else 0
        groups.setdefault(name, []).append((cost, 100 * gain))
    styles = {"dropped early": ".C7", "in the last round": "oC0", "your team": "sk", "chosen": "*C1"}
    names = [name for name in styles if groups.get(name)]
    points = [
        axes.plot(*zip(*groups[name], strict=True), styles[name], markersize=13 if name == "chosen" else 6)[0]
        for name in names
    ]
    axes.axhline(0, color="grey", linewidth=0.5, zorder=0)
    axes.set_ylabel("points against your team, in training")
    axes.spines[["top", "right"]].set_visible(False)
    add_legend(figure, points, names)
    return figure
