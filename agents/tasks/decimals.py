"""Gold answers in a file whose numbers may have a decimal comma, such as 1.234,5."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

DecimalMark = Literal[".", ","]

_SPACES = " \u00a0\u202f'’"
_NUMBER = re.compile(
    rf"(?P<sign>[-+\u2212]?)(?P<before>[$€£¥]\s?)?(?P<digits>\d(?:[\d.,{_SPACES}]{{0,60}}\d)?)"
    r"\s?(?P<after>[%$€£¥]|EUR|CHF|(?P<unit>(?<= )[a-zµ°]{1,12}))?"
)
_NEGATIVE = re.compile(r"\(([$€£¥]?(?:\d+|\d{1,3}(?:,\d{3})+(?=\.))(?:\.\d+)?)\)|(\d[\d.,]*)-")
_MISSING = ("na", "n/a", "nan", "null", "-")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－％", "0123456789.,-%")
_WRITTEN: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(rf"(?:[1-9]\d{{0,2}}(?:[,{_SPACES}]\d{{3}})+|\d+)(?:\.\d+)?"),
    ",": re.compile(rf"(?:[1-9]\d{{0,2}}(?:[.{_SPACES}]\d{{3}})+|\d+)(?:,\d+)?"),
}


@dataclass(frozen=True)
class NumberFormat:
    mark: DecimalMark | None = "."
    """None if the file may have either, and does not show which."""
    reads_commas: bool = False
    """Whether 3,5 is a decimal. Otherwise it may be a list."""

    @classmethod
    def of(cls, golds: Iterable[str], semicolons: bool, are_numbers: bool) -> Self:
        """A spreadsheet saves `semicolons` where decimals have commas. `are_numbers` if the kind is given."""
        numbers = [number for gold in golds if not gold.isdigit() and (number := _NUMBER.fullmatch(gold))]
        commas = [number for number in numbers if _marks(number) == [","]]
        points = any(_marks(number) == ["."] for number in numbers)
        no_lists = any(
            n["before"] or n["after"] or "." in n["digits"] or n["digits"][0] == "0" for n in commas
        )
        reads_commas = semicolons or are_numbers or no_lists
        if commas and reads_commas:
            return cls(None if points else ",", reads_commas)
        return cls(None if semicolons and not points else ".", reads_commas)

    def with_point(self, gold: str) -> str:
        """A gold answer as the grader reads it. One that is not a number stays as it is."""
        if gold.isdigit() or not (number := _NUMBER.fullmatch(gold)):
            return gold
        marks, digits = _marks(number), number["digits"]
        if len(marks) == 2 and re.search("[.,]", digits):
            if self.mark is None:
                raise ValueError(
                    f"the answer {gold!r} could be a decimal or a whole number: set task.decimal_mark to "
                    "the file's mark, a comma or a point."
                )
            marks = [self.mark]
        if marks == [","] and self.reads_commas:
            digits = digits.replace(".", "").replace(",", ".")
        elif not ("." in marks and re.search(f"[{_SPACES}]", digits)):
            return gold
        digits = re.sub(f"[{_SPACES}]", "", digits)
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
        unit = f" {number['unit']}" if number["unit"] else "%" if number["after"] == "%" else ""
        return number["sign"] + digits + unit


def in_a_number_column(gold: str) -> str | None:
    """Among numbers, `n/a` is no answer, and an accountant's `(5)` or `5-` is negative."""
    if gold.isascii() and gold.isdigit():
        return gold
    if gold.lower() in _MISSING:
        return None
    gold = gold.translate(_FULL_WIDTH)
    negative = _NEGATIVE.fullmatch(gold)
    return f"-{negative[1] or negative[2]}" if negative else gold


def _marks(number: re.Match[str]) -> list[DecimalMark]:
    """The decimal marks under which it is well written."""
    return [mark for mark, written in _WRITTEN.items() if written.fullmatch(number["digits"])]
