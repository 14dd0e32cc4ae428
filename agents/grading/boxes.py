"""Reading `\\boxed{}`. Boxes side by side are one statement: a hedge, or an answer in several parts."""

import re
from typing import NamedTuple

_OPENING = re.compile(r"(?:\\?boxed|\\fbox)\s*(?:\{|(?<=\\boxed )(?P<bare>[^\s$]+)(?=[\s$]))")
_BRACE = re.compile(r"\\.|[{}]")
_LONGEST = 2000
_LONGEST_GAP = 80
_MOST = 200
_DRESSING = re.compile(
    r"\\(?:q?quad|text\w*|[()\[\],;! ])|[$*{}]|\b[a-zA-Z](?:_\{?\w+\}?)? ?=|(?<=\n) *(?:[-•]|\(?\w[.)]) "
)
_ALSO = r"(?:and|or|and/or|also|maybe|perhaps|possibly|even|else|alternatively|as well as)\b"
_JOINS = re.compile(
    rf"(?:[\s,.;/&|?(]|{_ALSO})*+"
    rf"|\s*(?:[a-z]+\s*){{1,2}}(?:,|\b{_ALSO})(?:[\s,]|{_ALSO})*+"
    r"|.*\b(?:or(?! rather| equivalently)|alternatively|(?:could|might|may) (?:also )?be)\b[^.]*",
    re.IGNORECASE | re.DOTALL,
)
_CORRECTS = re.compile(
    r"\b(?:no|not|wait|actually|rather|wrong|mistake|instead|so|thus|hence|therefore|final)\b",
    re.IGNORECASE,
)


class Box(NamedTuple):
    inside: str
    start: int
    end: int


def box_at(reply: str, start: int) -> Box | None:
    """The box whose command starts here, unless it is never closed."""
    if not (opening := _OPENING.match(reply, start, start + _LONGEST)):
        return None
    if opening["bare"]:
        return Box(opening["bare"], start, opening.end())
    depth = 1
    for brace in _BRACE.finditer(reply, opening.end(), start + _LONGEST):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return Box(reply[opening.end() : brace.start()].strip(), start, brace.end())
    return None


def row_ending_in(last: Box, reply: str) -> list[Box]:
    """This box, after those that are listed with it. Working or a correction between two keeps them apart."""
    row = [last]
    while len(row) < _MOST and (box := _before(row[0], reply)):
        gap = reply[box.end : row[0].start]
        if len(gap) > _LONGEST_GAP or _CORRECTS.search(gap) or not _JOINS.fullmatch(_DRESSING.sub(" ", gap)):
            break
        row.insert(0, box)
    return row


def _before(box: Box, reply: str) -> Box | None:
    earliest = max(0, box.start - _LONGEST - _LONGEST_GAP)
    start = max(reply.rfind(command, earliest, box.start) for command in ("\\boxed", "\\fbox"))
    found = box_at(reply, start) if start >= 0 else None
    return found if found and found.end <= box.start else None
