"""Finding the places where a reply states its answer. Each reader makes its own sense of the words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..debate.transcript import END, verdict_text

HEDGED = ""
"""What a reader makes of a statement that offers several answers. No earlier one can stand in for it."""
LONGEST = 2000
"""The most of one statement that is read, which with `_MOST` bounds the work on any reply."""
_MOST = 200

_KEYWORDS = ("answer", "boxed", "\\fbox", "####")
_VERB = r"(?:is|are|(?:would|should|will|must|seems to|appears to) be|remains|becomes)\b"
_LEAD = r"(?:[\s:]|\*\*|\\\[|\$\$)*+"
_ANSWER = re.compile(
    rf"answer(?:(?P<label>[\"'*_}}]*(?:[ \t]*[:：=>]| [-–—] )|[*_]*[ \t]*(?=\r?\n))"
    rf"|[*_]*(?: (?:to|for) [^\n]{{1,80}}?| choice| option| here| now)?,? {_VERB}){_LEAD}"
)
# In a debate, most answers that a reply mentions are somebody else's, or its own from before.
_OWNERS = ["'s", "’s", "s'", "s’", "their", " his", " her", "other", "previous", "original", "initial"]
_OWNERS += ["earlier", "incorrect", "wrong", "if the", "whether the"]
_NOT_OWN = ("</", *(f"{owner} {final}" for owner in _OWNERS for final in ("", "final ")))
_HASHES = re.compile(
    r"####[ \t]*(?:(?=[-$]*[\d,.]*\d\.?(?:(?<!\.) [a-z]+)?[ \t]*\r?\n)|(?=[^\n]{1,200}\s*\Z))"
)
_TAG_OPENS = re.compile(r"<[|/tTrR]")
_THOUGHT_OPENS = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)
_THOUGHT_CLOSES = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_OTHER_BOX = re.compile(r"\\boxed\{([^{}]*)\}[$\\) ]*,? or [$\\( ]*\\boxed$")
_BRACE = re.compile(r"\\.|[{}]")
_WITHDRAWN = re.compile(r".{1,12}?,? (?:which |but that )?(?:is|was) (?:incorrect|wrong|not correct)\b")
_MARKUP = re.compile(r"\\(?:text|math|mbox|operatorname|boxed)[a-z]{0,4}\s*\{([^{}]*)\}")
_DECORATION = re.compile(r"\*\*|__|`|\\[()\[\]!]|\\left|\\right|\\displaystyle")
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


def visible(reply: str) -> str:
    """A reply without its hidden reasoning, closed or not. Of a whole debate, only the consensus."""
    if not _TAG_OPENS.search(reply):
        return reply
    reply = _THOUGHT_OPENS.split(_THOUGHT_CLOSES.split(reply)[-1], maxsplit=1)[0].rstrip().removesuffix(END)
    return (END not in reply and verdict_text(reply)) or reply


def statements(reply: str, finished: bool) -> Iterator[Statement]:
    """The last first. In a reply that was cut short, only those that the cut cannot have changed."""
    folded = reply.replace("İ", "I").lower()  # That one letter would grow, and shift every position.
    places = list(map(folded.rfind, _KEYWORDS))
    for _ in range(_MOST):
        if (start := max(places)) < 0:
            return
        which = places.index(start)
        if which in (1, 2):
            statement = _box(reply, start + len(_KEYWORDS[which]))
        else:
            statement = _line(reply, folded, start, finished)
        if statement:
            yield statement
        places[which] = folded.rfind(_KEYWORDS[which], 0, start)


def _box(reply: str, start: int) -> Statement | None:
    text = reply[start : start + LONGEST]
    if not text.lstrip().startswith("{"):
        bare = reply[start - 6 : start] == "\\boxed" and re.match(r" ([^\s$]+)[\s$]", text)
        return Statement(bare[1], True) if bare else None
    depth = 0
    for brace in _BRACE.finditer(text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            inside, other = text[text.index("{") + 1 : brace.start()], reply[max(0, start - 100) : start]
            if " or " in other and (hedge := _OTHER_BOX.search(other)):
                inside = f"{hedge[1]} or {inside}"
            return Statement(inside.strip(), True, text[brace.end() :].partition("\n")[0])
    return None


def _line(reply: str, folded: str, start: int, finished: bool) -> Statement | None:
    before = folded[max(0, start - 20) : start]
    if folded[start] == "#":
        marker, labelled = _HASHES.match(folded, start), False
    else:
        marker = None if before.endswith(_NOT_OWN) else _ANSWER.match(folded, start, start + LONGEST)
        labelled = before.endswith("final ") or bool(marker and marker["label"] is not None)
        if marker and marker["label"] is not None and not marker["label"].rstrip("*_ \t"):
            # With no colon, only a heading is a label: not a sentence that happens to end in "answer".
            marker = marker if before.rpartition("\n")[2].strip("#*_ ") in ("", "final") else None
    if not marker:
        return None
    text, ended, _ = reply[marker.end() : marker.end() + LONGEST].partition("\n")
    if not finished and not ended:
        text = text.rpartition(". ")[0]
    if not text or (" " in text and _WITHDRAWN.match(text)):
        return None
    return Statement(text.partition("</")[0].rstrip(), labelled)


def plain(text: str) -> str:
    """Text without its Markdown and LaTeX dressing."""
    if "\\" in text:
        for _ in range(3):
            text = _MARKUP.sub(r"\1", text)
        text = re.sub(r"\\[ ;:]|\\q?quad", " ", text)
    return _DECORATION.sub("", _POWER.sub("^", text) if "**" in text else text).strip()


def refuses(text: str) -> bool:
    return bool(_REFUSAL.search(text))


def last_sentence(reply: str) -> str:
    return reply[-LONGEST:].rstrip().rpartition("\n")[2].rpartition(". ")[2]
