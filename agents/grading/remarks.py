"""Telling a remark about the answer, such as "my answer remains unchanged", from a new answer."""

import re
from collections.abc import Iterator

from ..problem import Problem
from .statements import Statement, plain

_ADVERB = (
    r"(?:(?:still|indeed|also|now|thus|therefore|quite|very|most|the|an?|[a-z]{3,15}ly|\(still\)),? ){0,3}"
)
_APPRAISAL = (
    r"(?:in)?(?:correct|valid|accurate|consistent|complete)|right|wrong|sound|solid|fine|good|ok(?:ay)?|best|"
    r"un(?:changed|altered|affected|modified|revised)|same|identical|similar|different|intact|final|firm|"
    r"(?:un)?(?:reasonable|likely|certain|ambiguous)|(?:im)?plausible|sensible|reliable|robust|exact|precise|"
    r"confirmed|reaffirmed|maintained|retained|upheld|verified|validated|justified|supported|checked|double-checked|"
    r"established|proven|settled|unanimous|unique|optimal|acceptable|appropriate|clear|obvious|evident|simple|straightforward|simplified|"
    r"boxed|given|shown|stated|above|below|based|derived|obtained|found|expressed|rounded|written|"
    r"in (?:line|agreement|accord\w*|place|the box|(?:its )?(?:simplest|lowest|reduced) \w+)|no different|"
    r"as (?:it|is|I|we|before|above|follows|[a-z]+ed|[a-z]+ly|shown|given)\b[^:]*?|what (?:I|we)\b[^:]*?|"
    r"well[ -][a-z]+|spot on|[a-z]{3,15}ed(?= by the )|"
    r"not? (?:going to )?(?:changed?|changing)|helpful|useful|satisfactory|sufficient"
)
_GOES_ON = r"as|from|with|by|after|and|but|because|since|so|at|in|on|for|here|now|too|above|below|given|"
_GOES_ON += r"despite|even|regardless|according|to (?:the|mine|my|\d|\w+ decimal)\w*|one|answer|[a-z]{3,15}ly"
_REMARK = re.compile(
    rf"{_ADVERB}(?P<word>{_APPRAISAL})(?=\s*$|\s*[,;:!(]|\.(?!\w)| [-–—]|—| (?:{_GOES_ON})\b)"
    rf"|{_ADVERB}(?P<denial>not .*)",
    re.IGNORECASE,
)
_RESTATED = re.compile(
    r"[^.:]{0,60}?(?::(?! ?$)|, (?:namely|that is|i\.e\.),?) *|(?: at| [-–—]|—|,(?= [$\\(-]*\d+\W*$)) *"
)
_INTRODUCTION = re.compile(r"(?:based on|given|rounded|expressed|written)\b[^,.]{0,60}, ", re.IGNORECASE)
_REFERS_BACK = re.compile(r"\b(?:same|consistent|unchanged|still|before|above|agents?|previous\w*)\b", re.I)
_INSTEAD = re.compile(r"not .{1,80}?(?:,? but(?: rather)?|[,;] (?:it is|it['’]s|rather)) ", re.IGNORECASE)
_OPPOSITES = [
    {"right", "left", "up", "down", "wrong"},
    {"correct", "incorrect", "wrong"},
    {"same", "different"},
    {"unchanged", "increase", "decrease", "increases", "decreases", "higher", "lower"},
]


def without_remarks(found: Iterator[Statement], problem: Problem) -> Iterator[Statement]:
    """The statements that give an answer, the last first.

    Words such as "right" and "valid" can be answers too. They count where the problem offers them, where
    they reverse the statement before, and where there is no other, unless they follow "my answer is".
    """
    held, alone = None, True
    for statement in found:
        remark = None if statement.boxes or statement.verbatim else _remark(statement.text)
        if remark and (restated := _restated(remark, statement.labelled)):
            statement, remark = statement._replace(text=restated), None
        if remark and (statement.looks_back or not _is_offered(remark, problem)):
            held = held or ((statement, remark) if _could_be_meant(statement, remark) else None)
            continue
        if held and _reverses(held[1], statement.text):
            yield held[0]
        held, alone = None, False
        yield statement
    if held and alone:
        yield held[0]


def is_remark(text: str) -> bool:
    return _remark(text) is not None


def _remark(text: str) -> re.Match[str] | None:
    # Nearly every answer is a number or a letter, which the long pattern need not see.
    return _REMARK.match(plain(text)) if text.lstrip("*(")[:2].isalpha() else None


def _restated(remark: re.Match[str], labelled: bool) -> str:
    """The answer in "unchanged: 44", "unchanged at 44" or "not 43 but 44"."""
    if remark["denial"]:
        joint = _INSTEAD.match(remark.string, remark.start("denial"))
    else:
        joint = (labelled and _INTRODUCTION.match(remark.string)) or _RESTATED.match(
            remark.string, remark.end()
        )
    return remark.string[joint.end() :] if joint else ""


def _could_be_meant(statement: Statement, remark: re.Match[str]) -> bool:
    sentence = remark.string.partition(". ")[0]
    return not statement.looks_back and not (len(sentence.split()) > 2 and _REFERS_BACK.search(sentence))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _is_offered(remark: re.Match[str], problem: Problem) -> bool:
    whole, start = remark.string, remark.start(remark.lastindex or 0)
    openings = whole[:2].casefold(), whole[start : start + 2].casefold()
    names = (_words(name) for name in problem.labels or problem.options if name[:2].casefold() in openings)
    return any(name in (_words(whole[start:])[: len(name)], _words(whole)) for name in names)


def _reverses(remark: re.Match[str], earlier: str) -> bool:
    said = remark["word"] or remark["denial"], plain(earlier)
    now, before = (" ".join(_words(re.split("[.,;]", text)[0])) for text in said)
    if any(
        a == prefix + b for a, b in ((now, before), (before, now)) for prefix in ("in", "im", "un", "not ")
    ):
        return True
    return any({now, before} <= opposites for opposites in _OPPOSITES)
