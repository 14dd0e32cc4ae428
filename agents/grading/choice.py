"""The `choice` kind. An answer is one capital letter."""

import re
from string import ascii_uppercase

from ..problem import Problem
from .statements import HEDGED, LONGEST, Statement, last_sentence, plain, refuses

_BARE = re.compile(r"\(([A-Z])\)\.?|([A-Z])\.?")
# "A" and "I" are also words, so they need brackets, punctuation or a word that cannot follow the word.
_LETTER = (
    r"(?:[(\[] ?([A-Za-z]) ?[)\]]|\(?([A-Z])(?=[.:),;!?\]\"'$*}](?![A-Za-z])|\s*$|/[A-Z]\b| [-–—(]|"
    r" (?:or|and|because|since|as|is|for|which|with)\b)|([B-HJ-Z])(?= )|([a-z])(?=\)|\.?\s*$))"
)
_FILLER = (
    r"(?i:[\s\"'$*{,]|(?:option|choice|letter|either|the|"
    r"therefore|thus|indeed|still|clearly|probably|most|likely|actually)\b:?)*+"
)
_LEADING = re.compile(_FILLER + _LETTER)
_ANOTHER = re.compile(
    rf"[\s\"'$*)]*(?:,? ?\(?(?:or|and|&)\b|[,/&])(?: maybe| perhaps| possibly)?{_FILLER}{_LETTER}(?!\)? is)"
)
_LATER = re.compile(r"\bor (?:maybe |perhaps |possibly )?(?:option )?\(([A-Z])\)")
_MENTION = re.compile(r"(?<![\w)])\(([A-Z])\)|\b(?:[Oo]ption|[Cc]hoice) ([A-Z])\b")
_NAMED = r"(?:(?i:option|choice) \(?([A-Z])\b\)?|\(([A-Z])\)|\b(?![AI] (?!because|since)[a-z])([A-Z])\b)"
_ENDORSED = re.compile(
    rf"(?i:\b(?:correct|best|right|closest) (?:option|choice|statement|match|response|one) (?:is|would be)"
    rf"|\b(?:option|choice):|\bI(?:['’]ll|['’]d| will| would)? (?:choose|pick|select|go with)):? {_NAMED}"
    rf"|(?:\(([A-Z])\)|\b([A-Z])) is (?:the )?(?:correct|best|right)\b"
)
_CONCLUSION = re.compile(
    r"(?:\bis|['’]s|\bbe|corresponds to|matches):? (?:[Oo]ption |[Cc]hoice )?\(?([A-Z])\)?\)?\.?$"
)
_NONE_FITS = re.compile(r"(?i)\bnone of the|\bnot answerable")
_LISTED = re.compile(r"^\W{0,3}[A-Z][.):] ", re.MULTILINE)


def stated(statement: Statement, problem: Problem) -> str | None:
    if bare := _BARE.fullmatch(statement.text):
        return _offered(_letter(bare), problem)
    text = plain(statement.text).replace("_", "")
    if letter := _by_wording(text, problem) or _leading(text):
        return _offered(letter, problem)
    if letter == HEDGED:
        return HEDGED
    mentioned = {_letter(mention) for mention in _MENTION.finditer(text)}
    if statement.labelled and len(mentioned) == 1 and not refuses(text) and " not " not in text:
        return _offered(mentioned.pop(), problem)
    return None


def unstated(reply: str, problem: Problem) -> str | None:
    """A reply that is just a choice, that endorses one, or whose last sentence arrives at one."""
    text = plain(reply[-LONGEST:])
    last = last_sentence(text)
    if refuses(last) or _NONE_FITS.search(last):
        return None
    if "\n" not in text and (letter := _by_wording(text, problem)):
        return letter
    if found := _CONCLUSION.search(last) or next(reversed(list(_ENDORSED.finditer(text))), None):
        return None if _ANOTHER.match(found.string, found.end()) else _offered(_letter(found), problem)
    lines = text.splitlines() or [""]
    if len(reply) <= LONGEST and len(_LISTED.findall(text)) <= 1:
        for line in (lines[-1], lines[0]):
            alone = _BARE.fullmatch(line) or _LISTED.match(line) or len(line) <= len("Option (A).")
            if alone and len(_MENTION.findall(line)) <= 1 and (letter := _leading(line)):
                return _offered(letter, problem)
    return None


def _letter(match: re.Match[str]) -> str:
    return match[match.lastindex or 0].upper()


def _leading(text: str) -> str | None:
    if not (first := _LEADING.match(text)):
        return None
    other = _ANOTHER.match(text, first.end()) or _LATER.search(text.partition(". ")[0], first.end())
    return HEDGED if other and _letter(other) != _letter(first) else _letter(first)


def _by_wording(text: str, problem: Problem) -> str | None:
    """The letter of the one option that a text spells out."""
    wording = text.strip(" .\"'$").casefold()
    found = [
        i for i, option in enumerate(problem.options[:26]) if option.strip(" .\"'$").casefold() == wording
    ]
    return ascii_uppercase[found[0]] if len(found) == 1 else None


def _offered(letter: str, problem: Problem) -> str | None:
    return None if problem.options and ord(letter) - ord("A") >= len(problem.options) else letter


def same(a: str, b: str) -> bool:
    return a == b


def gold(problem: Problem) -> str | None:
    text = problem.gold or ""
    return stated(Statement(text.upper() if len(text) == 1 else text, False), problem) or (
        _by_wording(text, problem)
    )
