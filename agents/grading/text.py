"""The `text` kind. An answer is a word or phrase in lower case."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from unicodedata import normalize

from ..problem import Problem
from .numerals import NUMBER, spelling, tidy, value
from .remarks import is_remark
from .statements import FIELD, LONGEST, Statement, last_sentence, plain, refuses, statements, verbatim

_VERDICT = r"(yes|no|true|false|valid|invalid)"
_OPENS_WITH_VERDICT = re.compile(
    rf"[\"']?{_VERDICT}[\"']?(?:[,.;:!](?! ?(?:or|\d|{_VERDICT})\b)|\n| [-–—] | \((?!or ))", re.I
)
_ENDS_WITH_VERDICT = re.compile(
    rf"(?:\bis|evaluates to|^so|^therefore|:),? (?:deductively )?{_VERDICT}\W*$", re.I
)
# A full stop after a short word may be an abbreviation's, as in St. Louis.
_EXPLANATION = re.compile(
    r"(?:(?<=\w{4})|(?<=[^\w\s])|(?<=\d))[.!] +(?=[A-Z])|,? (?:because|since)\b|, (?:as|which) "
)
_ASIDE = re.compile(r"(?<=\w) \((\w[^()]*)\)$")
_FIELD = re.compile(rf"\W*(?:(?:the|final|predicted) )?{FIELD}\W{{0,2}}:\**\s*(?=\S)", re.IGNORECASE)
_SUBJECT = re.compile(r"(?:the|it|so|thus|hence|therefore)\b.{0,120}?(?:\bis|\bwas|['’]s) (?!not\b)", re.I)
_ENDS_IN_BOLD = re.compile(r"\bis:? \*\*([^*]+)\*\*\W*$")
_FILLER = re.compile(
    r"(?:(?:therefore|thus|indeed|clearly|actually|probably|definitely|(?:almost )?certainly|"
    rf"(?:most|very) (?:likely|probably)|(?:likely|still)(?= {_VERDICT}\b)|(?-i:still)),? )+",
    re.IGNORECASE,
)
_UNIT = re.compile(r"%|(?: [a-z]{2,15}){0,2}")
_LONGEST_BARE_REPLY = 12
_FENCE_LENGTH = 25
"""Room for both ends of a fence, and the name of its language."""


def stated(statement: Statement, problem: Problem) -> str | None:
    if statement.verbatim:
        return _spelling(statement.text) or None
    text = plain(statement.text)
    if refuses(text):
        return None
    answer = _spelling(_without_reasons(text))
    return (_as_number(answer) if problem.gold is None else None) or answer or None


def unstated(reply: str, problem: Problem) -> str | None:
    """A reply that opens or closes with yes or no, ends on a bold phrase, or is too short to be more."""
    if (block := verbatim(reply.lstrip()[:LONGEST])) and len(reply) < len(block.text) + _FENCE_LENGTH:
        return stated(block, problem)
    for line in (reply.rpartition("\n")[2], reply.lstrip().partition("\n")[0]):
        if field := _FIELD.match(line := line[:LONGEST]):
            return stated(Statement(line[field.end() :], True), problem)
    last = plain(last_sentence(reply))
    if verdict := _ENDS_WITH_VERDICT.search(last) or _OPENS_WITH_VERDICT.match(plain(reply[:100]) + "\n"):
        return None if refuses(last) else verdict[1].lower()
    if any(is_remark(statement.text) for statement in statements(reply, True)):
        return None
    if bold := _ENDS_IN_BOLD.search(last_sentence(reply)):
        return stated(Statement(bold[1], False), problem)
    if len(reply) > 200 or len(reply.split()) > _LONGEST_BARE_REPLY or "\n" in reply.strip():
        return None
    subject = _SUBJECT.match(text := plain(reply))
    return (
        None if refuses(text) else stated(Statement(text[subject.end() if subject else 0 :], False), problem)
    )


def _without_reasons(text: str) -> str:
    if filler := _FILLER.match(text):
        text = text[filler.end() :]
    if field := _FIELD.match(text):
        text = text[field.end() :]
    if verdict := _OPENS_WITH_VERDICT.match(text):
        return verdict[1]
    text = _EXPLANATION.split(text, maxsplit=1)[0]
    verdict = _SUBJECT.match(text.removeprefix("that ")) and _ENDS_WITH_VERDICT.search(text)
    return verdict[1] if verdict else text


def _spelling(text: str) -> str:
    text = " ".join(normalize("NFKC", text).casefold().replace("’", "'").split())
    if text.startswith(("{", "[{")):
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(text.rstrip(".")), sort_keys=True, ensure_ascii=False)
    text = re.sub(r'^"([^"]*)" ?[,}].*', r"\1", text) if text.endswith("}") else text  # A JSON value.
    text = re.sub(r"^\$(.*)\$\.?$", r"\1", text).rstrip(" .!*\"'”。").lstrip(" *\"'“‘") or text
    return re.sub(r"^\((\w+)\)$", r"\1", text)


def _as_number(answer: str) -> str | None:
    """With no gold answer to say what kind it is, "$18", "18.0" and "18 dollars" must still agree."""
    text = tidy(_ASIDE.sub("", answer)).lstrip("$€£")
    number = NUMBER.match(text)
    if not number or not _UNIT.fullmatch(text, number.end()) or re.match(r"0\d", text):
        return None
    return None if (amount := value(number)) is None else spelling(amount)


@lru_cache(maxsize=4096)
def _key(text: str) -> str:
    """A spelling without a leading article, the commas of a list, underscores, or spaces around brackets."""
    text = re.sub(r"^(?:the|an?) (?=\w)", "", _spelling(text)).replace(", ", " ")
    text = re.sub(r"(?<=[^\W_])_(?=[^\W_])", " ", text)
    return re.sub(r" ?([^\w\s]) ?", r"\1", text.replace("\\{", "{").replace("\\}", "}"))


def same(a: str, b: str) -> bool:
    """One of them may add a remark in brackets. Two different remarks make two answers."""
    return _key(a) in (_key(b), _key(_ASIDE.sub("", b))) or _key(_ASIDE.sub("", a)) == _key(b)


meets = same


def gold(problem: Problem) -> str | None:
    """Cut as a reply would be, so that a reply which repeats it exactly is right."""
    text = problem.gold or ""
    return _spelling(block.text if (block := verbatim(text)) else _without_reasons(plain(text))) or None
