"""The `choice` kind. An answer is one capital letter."""

import re
from string import ascii_uppercase

from ..problem import Problem
from .statements import HEDGED, Statement, last_sentence, plain, refuses

_ENDING = 600
"""How much of the end of a reply can hold a choice that it does not state."""
_BARE = {form.format(letter): letter for letter in ascii_uppercase for form in ("{}", "{}.", "({})", "({}).")}
# "A" and "I" are also words, so they need brackets, punctuation or a word that cannot follow the word.
_LETTER = (
    r"(?:[(\[] ?([A-Za-z]) ?[)\]]|\(?([A-Z])(?=[.:),;!?\]\"'$*}](?![A-Za-z])|\s*$|/[A-Z]\b| [-–—(]|"
    r" (?:or|and|because|since|as|is|for|which|with)\b)|([B-HJ-Z])(?= )|([a-z])(?=\)|\.?\s*$))"
)
_FILLER = (
    r"(?i:[\s\"'$*{,]|(?:option|choice|letter|either|the|"
    r"therefore|thus|indeed|still|clearly|probably|most|likely|actually|approximately|roughly)\b:?)*+"
)
_LEADING = re.compile(_FILLER + _LETTER)
_ANOTHER = re.compile(
    rf"[\s\"'$*)]*(?:,? ?\(?(?:or|and|&)\b|[,/&])(?: maybe| perhaps| possibly)?{_FILLER}{_LETTER}(?!\)? is)"
)
_LATER = re.compile(r"\bor (?:maybe |perhaps |possibly )?(?:option )?\(([A-Z])\)")
_MENTION = re.compile(r"\((?<![\w)]\()([A-Z])\)|ption ([A-Z])\b|hoice ([A-Z])\b")
_NAMED = r"(?:(?i:option|choice) \(?([A-Z])\b\)?|\(([A-Z])\)|\b(?![AI] (?!because|since)[a-z])([A-Z])\b)"
_ENDORSED = re.compile(
    rf"(?i:\b(?:correct|best|right|closest) (?:option|choice|statement|match|response|one) (?:is|would be)"
    rf"|\b(?:option|choice):|\bI(?:['’]ll|['’]d| will| would)? (?:choose|pick|select|go with)):? {_NAMED}"
    rf"|(?:\(([A-Z])\)|\b([A-Z])) is (?:the )?(?:correct|best|right)\b"
)
_CUES = (
    "orrect",
    "best",
    "Best",
    "losest",
    "ight",
    "ption:",
    "hoice:",
    "choose",
    "pick",
    "select",
    "go with",
)
"""One of these is in every match of `_ENDORSED`, which is many times slower to look for."""
_CONCLUSION = re.compile(
    r"(?:\bis|['’]s|\bbe|corresponds to|matches):? (?:[Oo]ption |[Cc]hoice )?\(?([A-Z])\)?\)?\.?$"
)
_LETTER_THEN_TEXT = re.compile(r"([A-Z])[).:][:,]? (?=(.+))")
_SAYS_IT_IS = re.compile(r"(?:\b(?:is|are|be|was|to|matches)|['’]s):? (?:[Oo]ption |[Cc]hoice )?\(?$")
_NONE_FITS = re.compile(r"(?i)\bnone of the|\bnot answerable")
_LISTED = re.compile(r"^[^\w\n]{0,3}[A-Z][.):]\** ", re.MULTILINE)


def stated(statement: Statement, problem: Problem) -> str | None:
    if bare := _BARE.get(statement.text):
        return _offered(bare, problem)
    text = plain(statement.text).replace("_", "")
    if letter := _by_wording(text, problem) or _leading(text):
        return _offered(letter, problem)
    if letter == HEDGED:
        return HEDGED
    mentioned = set(map(_letter, _MENTION.finditer(text))) if statement.labelled else set()
    if len(mentioned) == 1 and not refuses(text) and " not " not in text:
        return _offered(mentioned.pop(), problem)
    return None


def unstated(reply: str, problem: Problem) -> str | None:
    """A reply that is just a choice, that endorses one, or whose last sentence arrives at one."""
    text = plain(reply[-_ENDING:])
    if "\n" not in text and (letter := _by_wording(text, problem)):
        return letter
    last = last_sentence(text)
    found = _CONCLUSION.search(last[-40:]) or _last_endorsement(text)
    if found and _ANOTHER.match(found.string, found.end()):
        return None
    letter = _letter(found) if found else _with_its_text(text, problem) or _on_its_own_line(reply)
    return None if not letter or refuses(last) or _NONE_FITS.search(last) else _offered(letter, problem)


def _last_endorsement(text: str) -> re.Match[str] | None:
    cues = [start for cue in _CUES if (start := text.find(cue)) >= 0]
    return next(reversed(list(_ENDORSED.finditer(text, max(0, min(cues) - 20)))), None) if cues else None


def _with_its_text(text: str, problem: Problem) -> str | None:
    """The one letter of a last sentence that ends as "the only gas is (B) neon" does."""
    line = text.rpartition("\n")[2]
    for found in _LETTER_THEN_TEXT.finditer(line):
        is_said = _SAYS_IT_IS.search(line, max(0, found.start() - 20), found.start())
        if is_said and _by_wording(found[2].strip("()."), problem) == found[1]:
            return found[1] if len(_MENTION.findall(last_sentence(line))) <= 1 else None
    return None


def _on_its_own_line(reply: str) -> str | None:
    """A letter that opens the last line or the first, unless the reply is listing the options."""
    for line in (reply.rpartition("\n")[2], reply.lstrip().partition("\n")[0]):
        if _LISTED.match(line) or len(line) <= len("**Option (A).**"):
            line = plain(line[:_ENDING])
            alone = _LISTED.match(line) or len(line.split()) <= 2
            if alone and len(_MENTION.findall(line)) <= 1 and (letter := _leading(line)):
                return letter if len(_LISTED.findall(reply)) <= 1 else None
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
    return letter if letter in ascii_uppercase[: len(problem.options) or None] else None


def same(a: str, b: str) -> bool:
    return a == b


meets = same


def gold(problem: Problem) -> str | None:
    text = problem.gold or ""
    if bare := _BARE.get(text):
        return _offered(bare, problem)
    return stated(Statement(text.upper() if len(text) == 1 else text, False), problem) or (
        _by_wording(text, problem)
    )
