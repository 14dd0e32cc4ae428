"""The arithmetic in a reply, without its words."""

import re

_NUMBER = r"-?\d++(?:[.,]\d++)*+"
# A whole sum and its value, in prose or as a program's comment. Part of a longer sum would be a false one.
_SUM = re.compile(
    r"(?<![\w.,()^*/×÷$+-])(?<![-+*/×÷^x] )(?<![\d)] )"
    rf"({_NUMBER}(?: *+[-+*/] *+{_NUMBER}){{1,30}}+) *+[=#] *+({_NUMBER})"
    r"(?![\w%(])(?! *+[-+*/×÷^x] *+[\d($])"
)


def working(reply: str, answer: str, last: int | None = None) -> str:
    """A reply's sums, or the `last` few, one a line. A closing `=answer` is left for the verdict to state."""
    sums = dict.fromkeys(f"{sum.replace(' ', '')}={value}" for sum, value in _SUM.findall(reply))
    return "\n".join(list(sums)[-(last or 0) :]).removesuffix(f"={answer}")
