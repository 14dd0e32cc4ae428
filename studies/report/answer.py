"""What an evaluation means, in a sentence or two."""

from collections.abc import Iterator, Mapping, Sequence

from ..evaluation.summary import SummaryRow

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
    scored = {row["method"]: row for row in rows if row["accuracy"] is not None}
    if sentences := list(_comparisons(scored)):
        return " ".join(sentences)
    if not scored:
        return "No reply could be scored."
    best = max(scored.values(), key=lambda row: row["accuracy"] or 0)
    return f"{best['method']} scores {best['accuracy']:.1%}, with no baseline to compare it with."


def _comparisons(scored: Mapping[str, SummaryRow]) -> Iterator[str]:
    team = next((method for method in ("debate", "vote") if method in scored), "")
    trained = next((method for method in ("internalized", "sft") if method in scored), "")
    for method, baseline in ((team, "single"), (trained, "debate" if "debate" in scored else "single")):
        if method and (gain := scored[method]["versus"].get(baseline)):
            low, high = (100 * end for end in gain["interval"])
            name, other = _NAMES[method], _NAMES[baseline]
            relation = "beats" if low > 0 else "is worse than" if high < 0 else "cannot be told apart from"
            yield (
                f"{name[0].upper()}{name[1:]} {relation} {other} ({100 * gain['difference']:+.1f} points, "
                f"from {low:+.1f} to {high:+.1f}){_cost(tokens(scored[method]), tokens(scored[baseline]))}."
            )


def _cost(own: float, other: float) -> str:
    if not own or not other:
        return ""
    return (
        f", on {own / other:.1f} times the tokens"
        if own >= other
        else f", on {own / other:.0%} of the tokens"
    )
