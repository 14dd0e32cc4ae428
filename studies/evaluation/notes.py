"""What one task's figures cover and what went wrong, in sentences to stand beside them."""

from collections.abc import Callable, Iterator, Sequence

from ...agents.wording import counted
from .rows import SummaryRow


def warnings(rows: Sequence[SummaryRow]) -> Iterator[str]:
    """What a reader must know before trusting a figure."""
    first = rows[0]
    if unfinished := first.get("unfinished"):
        yield (
            f"Not every method has finished {counted(unfinished, 'problem')}, so all are compared on the "
            f"other {first['n']:,}. Run again to finish."
        )
    if failed := _each(rows, lambda row: row.get("failed")):
        yield f"Debates that failed for good count as wrong: {failed}."
    if unscored := _each(rows, lambda row: row["unscored"]):
        yield (
            f"The checker returned None for some answers: {unscored}. They count as wrong, and the "
            "intervals allow for their being right."
            if first["metric"] == "accuracy"
            else f"Missing scores count as 0, and the intervals allow for any score: {unscored}. "
            "Run again to retry them."
        )
    if unjudged := _each(rows, lambda row: "win_rate" in row and row["win_rate"]["unjudged"]):
        yield (
            f"Missing comparisons count as losses, and the intervals allow for wins: {unjudged}. "
            "Run again to retry them."
        )
    flips = [row["win_rate"]["order_disagreement"] or 0 for row in rows if "win_rate" in row]
    if max(flips, default=0) > 0.5:
        yield (
            "The judge went by the order of the answers more often than not, so a win rate near 50% says "
            "little. Name a stronger model in [judges]."
        )
    if empty := [f"{row['empty']:.1%} for {row['method']}" for row in rows if "empty" in row]:
        yield (
            f"Some replies reached the token limit before they said anything: {', '.join(empty)}. Raise "
            "debate.sampling.max_tokens, or eval.trained.max_tokens for a trained model."
        )


def coverage(rows: Sequence[SummaryRow]) -> Iterator[str]:
    """Which problems the figures are of, and how to read them."""
    first = rows[0]
    if available := first.get("available"):
        drawn = first["n"] + first.get("unfinished", 0) + first.get("no_verdict", 0)
        yield f"A random sample of {drawn:,} of {available:,} problems. Raise eval.limit for more."
    if no_gold := first.get("no_gold"):
        yield f"Left out: {counted(no_gold, 'problem')} with no gold answer."
    if first["metric"] == "agreement":
        yield (
            "None of these problems has a gold answer, so these figures are not accuracy. They say how "
            "often a method gives the debate's verdict, in which the agents of single and vote had a say."
        )
    if no_verdict := first.get("no_verdict"):
        yield f"Left out: {counted(no_verdict, 'problem')} on which the debate reached no verdict."
    if any("win_rate" in row for row in rows):
        yield (
            "A win rate is against single, with its 95% interval. A tie counts as a half, and so does a pair "
            "on which the judge's choice changed with the order. Judges tend to favour longer answers."
        )


def _each(rows: Sequence[SummaryRow], count: Callable[[SummaryRow], int | None]) -> str:
    return ", ".join(f"{number:,} for {row['method']}" for row in rows if (number := count(row)))
