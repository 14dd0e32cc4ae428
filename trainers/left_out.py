"""What training passes over, counted by reason."""

from collections import Counter


def reasons(left_out: Counter[str]) -> str:
    counts = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in left_out.items())
    return f" ({counts})" if counts else ""
