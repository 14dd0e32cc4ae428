"""Finding the places where a reply states its answer. Each reader makes its own sense of the words."""

import json
import re
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from ..debate.transcript import CONSENSUS, END, verdict_text
from ..reasoning import split_reasoning
from .boxes import box_at, row_ending_in

HEDGED = ""
"""What a reader makes of a statement that offers several answers. No earlier one can stand in for it."""
LONGEST = 2000
"""The most of one statement that is read, which with `_MOST` bounds the work on any reply."""
_MOST = 200
FIELD = (
    r"(?:label|category|class|classification|sentiment|intent|topic|type|priority|rating|score|verdict|"
    r"decision|prediction|conclusion|result|output)"
)
"""What a reply may call its answer, as in "Category: billing"."""

_BOX_COMMANDS = ("boxed", "\\fbox")
_KEYWORDS = ("answer", *_BOX_COMMANDS, "####")
_VERB = r"(?:is|are|(?:would|should|will|must|seems to|appears to) be|remains|stays|becomes)\b"
_LEAD = r"(?:[\s:]|\*\*|\\\[|\$\$)*+"
_ANSWER = re.compile(
    rf"answer(?: \([^()\n]{{1,60}}\))?(?:(?P<label>[\"'*_}}]*(?:[ \t]*[:：=>]| [-–—] )|[*_]*[ \t]*(?=\r?\n))"
    rf"|[*_]*(?: (?:to|for) [^\n]{{1,80}}?| choice| option| here| now| still)?,? {_VERB}){_LEAD}"
)
# In a debate, most answers that a reply mentions are somebody else's, or its own from before.
_OWNERS = ["'s", "’s", "s'", "s’", "their", " his", " her", "other", "previous", "original", "initial"]
_OWNERS += ["earlier", "incorrect", "wrong", "if the", "whether the"]
_NOT_OWN = ("</", *(f"{owner} " for owner in _OWNERS))
_HASHES = re.compile(
    r"####[ \t]*(?:(?=[-$]*[\d,.]*\d\.?(?:(?<!\.) [a-z]+)?[ \t]*\r?\n)|(?=[^\n]{1,200}\s*\Z))"
)
_LOOKS_BACK = ("my ", "our ", "this ", "that ", "your ")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FENCED = re.compile(r"```(?:[\w+#-]*[ \t]*\r?\n)?(.*?)```", re.DOTALL)
_WITHDRAWN = re.compile(r".{1,12}?,? (?:which |but that )?(?:is|was) (?:incorrect|wrong|not correct)\b")
_MARKUP = re.compile(r"\\(?:text|math|mbox|operatorname|boxed)[a-z]{0,4}\s*\{([^{}]*)\}")
_DECORATION = re.compile(r"\*\*|__|`|\\!(?<=,\\!) |\\[()\[\]!]|\\left|\\right|\\displaystyle")
_POWER = re.compile(r"(?<=\w)\*\*(?=-?\d)|(?<=\w) \*\* (?=-?\d)")
_REFUSAL = re.compile(
    r"\b(?:cannot|can not|can['’]t|unable to|impossible to|not possible to) (?:be |\w+ly )?"
    r"(?:answer|determin|solv|calculat|comput|provid|work|tell|say|find|give|help|estimat)"
    r"|\b(?:not enough|insufficient|need more) (?:information|data)"
    r"|\b(?:don['’]t|do not) know|\bnot (?:sure|certain)\b|\bunsure\b|\bno idea\b",
    re.IGNORECASE,
)


class Statement(NamedTuple):
    text: str
    labelled: bool
    """A box or an `Answer:` label vouches for a whole sentence. After a bare "is", the value comes first."""
    after: str = ""
    """The rest of a box's line, which may hold its unit."""
    boxes: tuple[str, ...] = ()
    """What is in its box, after what is in any boxes that are listed with it."""
    looks_back: bool = False
    """Whether it speaks of an answer that may already be known, as "my answer remains" does."""
    verbatim: bool = False
    """Whether it is fenced code or JSON, which holds no reasons to cut off."""


def visible(reply: str) -> str:
    """A reply without its reasoning or a terminal's colours. Of a whole debate, only the consensus."""
    reply = split_reasoning(_COLOUR.sub("", reply) if "\x1b" in reply else reply).text
    if "|" not in reply or (CONSENSUS not in reply and END not in reply):
        return reply
    reply = reply.rstrip().removesuffix(END)
    return (END not in reply and verdict_text(reply)) or reply


def statements(reply: str, finished: bool) -> Iterator[Statement]:
    """The last first. In a reply that was cut short, only those that the cut cannot have changed."""
    folded = reply.replace("İ", "I").lower()  # That one letter would grow, and shift every position.
    # Looking for one character is many times quicker, and most replies have no hash or backslash.
    places = list(map(folded.rfind, _KEYWORDS if "\\" in folded or "#" in folded else _KEYWORDS[:2]))
    for _ in range(_MOST):
        if (start := max(places)) < 0:
            return
        if _KEYWORDS[places.index(start)] not in _BOX_COMMANDS:
            if statement := _line(reply, folded, start, finished):
                yield statement
        elif box := box_at(reply, start - reply.endswith("\\", 0, start)):
            row = row_ending_in(box, reply)
            after = reply[box.end : box.end + LONGEST].partition("\n")[0]
            yield Statement(box.inside, True, after, tuple(each.inside for each in row))
            start = row[0].start
        for keyword, place in enumerate(places):
            if place >= start:
                places[keyword] = folded.rfind(_KEYWORDS[keyword], 0, start)


def _line(reply: str, folded: str, start: int, finished: bool) -> Statement | None:
    before = folded[max(0, start - 20) : start]
    if folded[start] == "#":
        marker, labelled = _HASHES.match(folded, start), False
    else:
        is_own = not before.removesuffix("final ").endswith(_NOT_OWN)
        marker = _ANSWER.match(folded, start, start + LONGEST) if is_own else None
        labelled = before.endswith("final ") or bool(marker and marker["label"] is not None)
        if marker and marker["label"] is not None and not marker["label"].rstrip("*_ \t"):
            # With no colon, only a heading is a label: not a sentence that happens to end in "answer".
            marker = marker if before.rpartition("\n")[2].strip("#*_ ") in ("", "final") else None
    if not marker:
        return None
    rest = reply[marker.end() : marker.end() + LONGEST]
    if block := verbatim(rest):
        return block
    text, ended, _ = rest.partition("\n")
    if not finished and not ended:
        text = text.rpartition(". ")[0]
    if not text or (" " in text and _WITHDRAWN.match(text)):
        return None
    looks_back = before.endswith(_LOOKS_BACK) or "remains" in marker[0] or "stays" in marker[0]
    return Statement(text.partition("</")[0].rstrip(), labelled, looks_back=looks_back)


def verbatim(text: str) -> Statement | None:
    """The fenced code, or the JSON object, that a text opens with."""
    if not text.startswith(("```", "{")):
        return None
    if fenced := _FENCED.match(text):
        return Statement(fenced[1].strip(), True, verbatim=True)
    try:
        return Statement(text[: json.JSONDecoder().raw_decode(text)[1]], True, verbatim=True)
    except (ValueError, RecursionError):
        return None


def plain(text: str) -> str:
    """Text without its Markdown and LaTeX dressing."""
    if "\\" in text:
        for _ in range(3):
            text, found = _MARKUP.subn(itemgetter(1), text)
            if not found:
                break
        text = re.sub("  +", " ", re.sub(r"\\(?:[ ;:]|q?quad)", " ", text))
    elif "*" not in text and "_" not in text and "`" not in text:
        return text.strip()
    return _DECORATION.sub("", _POWER.sub("^", text) if "**" in text else text).strip()


def refuses(text: str) -> bool:
    return bool(_REFUSAL.search(text))


def last_sentence(reply: str) -> str:
    return reply[-LONGEST:].rstrip().rpartition("\n")[2].rpartition(". ")[2]
