"""Classification. An answer is one of the problem's labels, spelt as the label is."""

import re
from itertools import pairwise

from ..problem import Problem
from .mentions import Mention, label_set
from .numerals import SPELT, value
from .remarks import is_remark
from .statements import FIELD, HEDGED, LONGEST, Statement, plain, refuses

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z\s])|\n\s*")
_REASONS = re.compile(r"\b(?:because|since|given|due to)\b|, (?:as|which)\b|[.!?]\s", re.IGNORECASE)
_QUOTES = r"[\s\"'“”‘’*_`$<>\[\]{}]"
_FILLER = (
    rf"(?:{_QUOTES}|[(,#•]|- |(?<=\()[A-Z]\)|(?:an?|the|label|class|category|still|more|most|very|quite|"
    r"rather|indeed|thus|therefore|overall|just|about|either|[a-z]{3,15}ly)\b:?)*+"
)
_NOTHING = re.compile(_FILLER, re.IGNORECASE)
_NOUNS = r"sentiment|tone|label|class|category|intent|topic|one|issue|problem|question|request|inquiry|query|"
_NOUNS += r"ticket|review|message|e?mail|comment|text|content|news|article|priority|stars?|rating|overall"
_CLAUSE_ENDS = re.compile(
    rf"{_QUOTES}*?(?:(?:/| out of )\d+|-related|\s(?:{_NOUNS})\b)?{_QUOTES}*?"
    r"(?:$|[^\w\s\"'“”‘’*`$%-]|\s[-–—]|\s(?:because|since|as|given|due|based|with|for|and|or|but|which|so|in|"
    r"here|now|too|after|rather|instead|than|not|(?:al)?though|while|despite|is|fits|seems)\b)",
    re.IGNORECASE,
)
_ARTICLE = re.compile(rf"\b(?:is|['’]s|as|be|like) an? (?:[a-z]+ly |very )?{_QUOTES}*$", re.IGNORECASE)
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|no|non|never|neither|nor|hardly|than|instead of|rules? out|anything but|far from)"
    r"|n['’]t|cannot|不是|非)"
    r"(?: (?:think|believe|say|call|be|it|this|is|it['’]s|that|seem|look|like|to|at all|classif\w+|as))*+"
    rf"{_FILLER}$",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    rf"{_QUOTES}*(?: (?:is|would be|seems) (?:not|wrong|incorrect|unlikely)|\s(?:does|is)(?: not|n['’]t))\b",
    re.IGNORECASE,
)
_ALTERNATIVE = re.compile(
    rf"(?:{_QUOTES}|[,;/&|+()]|(?:or|and|nor|to|maybe|perhaps|possibly|also|an?|the|{_NOUNS})\b)*+"
    r"|[^.]{0,30}\b(?:or|(?:could|might|may) (?:also )?be)\b[^.]{0,20}",
    re.IGNORECASE,
)
_OR = re.compile(rf"{_QUOTES}*? \(?or\b")
_HAS_ITS_OWN_VERB = re.compile(rf"{_QUOTES}* (?:is|would|does|seems)\b")
_NAMES_IT = re.compile(
    rf"(?:{FIELD}[\"'*_]*(?:\s?[:=]| [-–—] )"
    rf"|\b{FIELD}(?: (?:of|for) [\w ]{{1,40}}?| here)? (?:is|would be|should be):?"
    r"|\b(?:classif|categori[sz]|label|tag|mark|rat|fil)[a-z]{0,4}(?: [\w'’]+){0,4}? (?:as|under):?"
    r"|\b(?:I|we)(?:['’]ll|['’]d| will| would)? "
    r"(?:choose|pick|select|say|go with|(?:give|rate) (?:it|this)):?"
    rf"|<{FIELD}>){_FILLER}$",
    re.IGNORECASE,
)
_DESCRIBES_IT = re.compile(
    r"(?:(?<!there )\bis|(?<!there)['’]s|\b(?:must|should|would|to) be"
    r"|\b(?:seems|sounds|looks|appears|reads)(?: like| as)?|\b(?:expresses|conveys|concerns|has(?= an? ))"
    r"|\b(?:belongs|falls|fits|goes) (?:to|in|into|under)"
    rf"|\bbut|\bso|\btherefore|\bhence|\boverall|->|→):?{_FILLER}$",
    re.IGNORECASE,
)
_ENDORSED = re.compile(rf"{_QUOTES}* (?:is (?:the )?(?:correct|best|right|closest|most \w+)|fits best)\b")
_NOT_ASSERTED = re.compile(
    r"\b(?:if|whether|unless|might|may|could|(?<!agree with )(?:agent|reply) \d|says?|said|claims?|"
    r"thinks|labels|options|categories|classes)\b(?<!I say)(?<!d say)",
    re.IGNORECASE,
)
_TURNS = re.compile(
    r"\b(?:but|however|so|therefore|thus|hence|overall|ultimately|actually)\b|;", re.IGNORECASE
)
_CONCLUDES = re.compile(r"\b(?:so|therefore|thus|hence|overall|ultimately|actually|really)\b", re.IGNORECASE)
_SET_OFF = re.compile(rf"(?: (?:{_NOUNS}))?{_QUOTES}*(?:$|[.,:;!(]|\s?[-–—]\s|—|\sbecause\b)")
_CONTEXT = 100


def stated(statement: Statement, problem: Problem) -> str | None:
    """A statement that names no label is a hedge, so that a label mentioned elsewhere cannot stand in."""
    labels = label_set(problem.labels)
    text = _plain(statement.text)
    if label := labels.named(statement.text) or labels.named(text):
        return label
    if (words := SPELT.fullmatch(text.rstrip("."))) and (amount := value(words)) is not None:
        return labels.named(str(amount)) or HEDGED
    mentions = list(labels.mentions(text))
    chosen = [mention for mention in mentions if _is_chosen(mention, text)]
    if not chosen:
        is_denial = any(_is_denied(mention, text) for mention in mentions)
        return None if is_denial or is_remark(text) or text[-1:] in ":" else HEDGED
    before = text[: chosen[0].start]
    if not _NOTHING.fullmatch(before) and (
        _REASONS.search(before) or refuses(before) or not _asserts(chosen[0], text)
    ):
        return None if is_remark(text) else HEDGED
    return HEDGED if _is_one_of_several(chosen[0], mentions, text) else chosen[0].label


def unstated(reply: str, problem: Problem) -> str | None:
    """A label that the reply names as its choice, sets off by itself, or says that the text is."""
    labels = label_set(problem.labels)
    if label := labels.named(reply):
        return label
    if len(reply) > 2 * LONGEST:
        reply = f"{reply[:LONGEST].rpartition('. ')[0]}\n…\n{reply[-LONGEST:].partition('. ')[2]}"
    text = _plain(re.sub(r"(?m)^```\w*$|(?<=:)\**\s*\n", "", reply))
    mentions = list(labels.mentions(text))
    chosen = [mention for mention in mentions if _is_chosen(mention, text)]
    found = _named(chosen, text) or _set_off(chosen, text) or _described(chosen, text)
    if not found or _is_one_of_several(found, mentions, text) or refuses(text[found.end :]):
        return None
    return found.label


def _plain(text: str) -> str:
    return plain(text.replace("\\_", "_").replace("__", "_"))


def _before(mention: Mention, text: str) -> str:
    """What its sentence says before a mention."""
    return _SENTENCE_END.split(text[max(0, mention.start - _CONTEXT) : mention.start + 1])[-1][:-1]


def _after(mention: Mention, text: str) -> str:
    return text[mention.end : mention.end + _CONTEXT].partition("\n")[0]


def _is_denied(mention: Mention, text: str) -> bool:
    return bool(_DENIED_BEFORE.search(_before(mention, text)) or _DENIED_AFTER.match(_after(mention, text)))


def _is_chosen(mention: Mention, text: str) -> bool:
    """Whether it could be an answer, unlike the labels in "no idea", "2 days late" and "not spam"."""
    after = _after(mention, text)
    stands = _CLAUSE_ENDS.match(after) or (
        mention.label[0].isalpha() and _ARTICLE.search(_before(mention, text))
    )
    return bool(stands) and not after.startswith("?") and not _is_denied(mention, text)


def _asserts(mention: Mention, text: str) -> bool:
    """Whether its clause is the writer's own view of the text."""
    before = _before(mention, text)
    return _is_own(mention, text) and bool(_DESCRIBES_IT.search(before) or _NAMES_IT.search(before))


def _is_own(mention: Mention, text: str) -> bool:
    asks = _SENTENCE_END.split(_after(mention, text))[0].endswith("?")
    return not asks and not _NOT_ASSERTED.search(_TURNS.split(_before(mention, text))[-1])


def _is_one_of_several(chosen: Mention, mentions: list[Mention], text: str) -> bool:
    if _OR.match(text, chosen.end) and not any(0 < each.start - chosen.end < 10 for each in mentions):
        return True  # The other choice is not even a label.
    return any(
        chosen in (first, second)
        and first.label != second.label
        and second.start - first.end <= _CONTEXT
        and _ALTERNATIVE.fullmatch(gap := text[first.end : second.start])
        and "\n" not in gap
        and not (gap == "/" and first.label.isdigit())  # As in "4/5".
        and not _is_denied(first, text)
        and not _is_denied(second, text)
        and not (second != chosen and _HAS_ITS_OWN_VERB.match(text, second.end))
        for first, second in pairwise(mentions)
    )


def _named(chosen: list[Mention], text: str) -> Mention | None:
    """The last in words such as "Category: billing" or "I would classify this as billing"."""
    for mention in reversed(chosen):
        named = _NAMES_IT.search(_before(mention, text)) or _ENDORSED.match(text, mention.end)
        if named and _is_own(mention, text):
            return mention
    return None


def _set_off(chosen: list[Mention], text: str) -> Mention | None:
    """One that opens the reply, ends it or has a line to itself, unless the reply is listing the labels."""
    opening = [
        mention
        for mention in chosen
        if _NOTHING.fullmatch(_before(mention, text)) and _SET_OFF.match(_after(mention, text))
    ]
    on_new_lines = {mention.label for mention in opening if _opens_line(mention, text)}
    if not opening or len(on_new_lines) > 1:
        return None
    if not re.search(r"\w", text[opening[-1].end :]):
        return opening[-1]
    first = opening[0]
    is_step = first.label.isdigit() and re.match(r"\. \w.*\n\d+\. ", text[first.end :], re.DOTALL)
    is_a_line = _opens_line(first, text) and not re.search(r"\w", _after(first, text))
    return first if is_a_line or (_NOTHING.fullmatch(text, 0, first.start) and not is_step) else None


def _opens_line(mention: Mention, text: str) -> bool:
    return not re.search(r"\w", text[max(0, mention.start - _CONTEXT) : mention.start].rpartition("\n")[2])


def _described(chosen: list[Mention], text: str) -> Mention | None:
    """The only label that the text is said to be, or the last if the reply concludes with it."""
    said = [mention for mention in chosen if _asserts(mention, text)]
    if not said:
        return None
    agree = len({mention.label for mention in said}) == 1
    return said[-1] if agree or _CONCLUDES.search(_before(said[-1], text)) else None


def same(a: str, b: str) -> bool:
    return a == b


meets = same


def gold(problem: Problem) -> str | None:
    return label_set(problem.labels).named(problem.gold or "")
