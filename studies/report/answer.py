"""What an evaluation means, in a sentence or two."""

from collections.abc import Iterator, Mapping, Sequence

from ...agents.wording import counted
from ..evaluation.rows import SummaryRow, WinRate, score_of

_NAMES = {
    "single": "one agent",
    "debate": "the debate",
    "vote": "the vote",
    "sft": "the SFT model",
    "internalized": "the internalized model",
}


def tokens(row: SummaryRow) -> float:
    return row["prompt_tokens"] + row["completion_tokens"]


def meaning(rows: Sequence[SummaryRow]) -> str:
    """For the rows of one task. A gain counts only where its paired interval leaves out zero."""
    scored = {row["method"]: row for row in rows if score_of(row) is not None or "win_rate" in row}
    if scored and rows[0]["metric"] == "agreement":
        shares = (f"{score_of(row):.1%} for {_NAMES.get(method, method)}" for method, row in scored.items())
        return f"With no gold answers, accuracy is unknown. Agreement with the debate: {', '.join(shares)}."
    if sentences := list(_comparisons(scored)):
        return " ".join(sentence[0].upper() + sentence[1:] for sentence in sentences)
    if not (
        scores := {method: score for method, row in scored.items() if (score := score_of(row)) is not None}
    ):
        return "No reply could be scored."
    best = max(scores, key=scores.__getitem__)
    return f"{best} scores {scores[best]:.1%}, with no baseline to compare it with."


def _comparisons(scored: Mapping[str, SummaryRow]) -> Iterator[str]:
    team = next((method for method in ("debate", "vote") if method in scored), "")
    trained = next((method for method in ("internalized", "sft") if method in scored), "")
    for method, baseline in ((team, "single"), (trained, "debate" if "debate" in scored else "single")):
        if not method:
            continue
        row = scored[method]
        if (won := row.get("win_rate")) and won["rate"] is not None and "single" in scored:
            yield _by_win_rate(row, won, scored["single"])
        elif baseline in row["versus"]:
            yield by_gain(row, scored[baseline])


def by_gain(row: SummaryRow, baseline: SummaryRow, names: Sequence[str] = ()) -> str:
    """How a row stands against one of those in its `versus`. `names` are what to call the two."""
    gain = row["versus"][baseline["method"]]
    low, high = (100 * end for end in gain["interval"])
    figures = f"{100 * gain['difference']:+.1f} points, from {low:+.1f} to {high:+.1f}"
    return _sentence(row, _relation(low, high), baseline, figures, names)


def _by_win_rate(row: SummaryRow, won: WinRate, single: SummaryRow) -> str:
    low, high = (100 * end for end in won["interval"] or (0, 1))
    figures = (
        f"a win rate of {won['rate']:.1%}, from {low:.1f}% to {high:.1f}%, with answers of "
        f"{row.get('characters', 0):,.0f} characters against {single.get('characters', 0):,.0f}"
    )
    return _sentence(row, _relation(low - 50, high - 50), single, figures)


def _relation(low: float, high: float) -> str:
    """By the interval as it is printed, so that nothing "beats" another from +0.0."""
    if round(low, 1) > 0:
        return "beats"
    return "is worse than" if round(high, 1) < 0 else "cannot be told apart from"


def _sentence(
    row: SummaryRow, relation: str, other: SummaryRow, figures: str, names: Sequence[str] = ()
) -> str:
    name, other_name = names or (_NAMES.get(each["method"], each["method"]) for each in (row, other))
    said = f"{name} {relation} {other_name} ({figures})"
    if failed := row.get("failed", 0) + other.get("failed", 0):
        return f"{said}, counting {counted(failed, 'failure')} as wrong."
    if "cost" in row and "cost" in other and row["cost"] and other["cost"]:
        return f"{said}{_cost(row['cost'], other['cost'], 'cost')}."
    return f"{said}{_cost(tokens(row), tokens(other), 'tokens')}."


def _cost(own: float, other: float, noun: str) -> str:
    if not own or not other:
        return ""
    if own >= other:
        return f", on {own / other:.1f} times the {noun}"
    return f", on {own / other:.0%} of the {noun}" if own / other >= 0.01 else f", on under 1% of the {noun}"
