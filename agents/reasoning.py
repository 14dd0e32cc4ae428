"""Telling what a model thought from what it answered, in a whole reply or as the reply arrives."""

import re
from typing import NamedTuple


class Thought(NamedTuple):
    """How one family of models marks its reasoning."""

    opens: str
    closes: str
    answer_header: str = ""
    """What comes between the thought and the answer."""


class SplitText(NamedTuple):
    reasoning: str
    text: str


_THOUGHTS_ANYWHERE = (
    Thought("<think>", "</think>"),
    Thought("[THINK]", "[/THINK]"),  # Mistral
    # gpt-oss
    Thought("<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant<|channel|>final<|message|>"),
    Thought("<|channel|>commentary<|message|>", "<|end|>", "<|start|>assistant<|channel|>final<|message|>"),
    Thought("<|channel>thought", "<channel|>"),  # Gemma 4
    Thought("<|content_thinking|>", "<|end_message|>", "<|message_model|><|content_text|>"),  # Inkling
    Thought("<|START_THINKING|>", "<|END_THINKING|>", "<|START_RESPONSE|>"),  # Command
    Thought("<seed:think>", "</seed:think>"),
    Thought("<mm:think>", "</mm:think>"),  # MiniMax
    Thought("◁think▷", "◁/think▷"),  # Kimi
    Thought("<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>"),
)
# Ordinary text can hold these too, so they count only before the answer.
_LEADING_THOUGHTS = (
    Thought("to=self<|message|>", "<|eom|>", "<|start|>assistant to=user<|message|>"),  # Muse
    *(Thought(f"<{tag}>", f"</{tag}>") for tag in ("thinking", "thought", "reasoning")),
)
THOUGHTS = _THOUGHTS_ANYWHERE + _LEADING_THOUGHTS

_HEADERS = (
    "<|start|>assistant",
    "<|channel|>final<|message|>",
    "<|channel|>final <|constrain|>json<|message|>",
    "<|channel|>final<|constrain|>json<|message|>",
    "to=user<|message|>",
    "<|message_model|>",
    "<|content_text|>",
    "<|START_RESPONSE|>",
)
# Prompts that end so leave the model to choose between a thought and the answer.
_ANSWER_CHANNELS = {
    "<|end|><|start|>assistant": "<|channel|>final<|message|>",
    "<|eot|><|start|>assistant": " to=user<|message|>",
    "<|message_model|>": "<|content_text|>",
}
# GLM boxes its result, and the other families end an answer with a token that does not end the reply.
_WRAPPERS = ("<|begin_of_box|>", "<|end_of_box|>", "<|END_RESPONSE|>", "<|end_message|>", "<|return|>")
_FENCE, _QUOTES = "```", "`'\""
_LOOKAHEAD = 2
_MID_SENTENCE = re.compile(r" [a-z]|[,.;:)]")
# What is left of gpt-oss's channels when a server drops special tokens.
_BARE_CHANNELS = re.compile(r"analysis(?=\S)(.*?)assistantfinal(.*)", re.DOTALL)


class _Markers:
    """Strings to look for, in any case, in text that may end in the middle of one."""

    def __init__(self, *markers: str) -> None:
        longest_first = sorted(markers, key=len, reverse=True)
        self.pattern = re.compile("|".join(map(re.escape, longest_first)), re.IGNORECASE | re.ASCII)
        self._starts = {marker[:size].lower() for marker in markers for size in range(1, len(marker))}
        self._longest = len(longest_first[0])

    def unfinished_at(self, text: str, start: int) -> int:
        """Where the end of the text could be the start of a marker, or else its length."""
        places = range(max(start, len(text) - self._longest), len(text))
        return next((at for at in places if text[at:].lower() in self._starts), len(text))


_BY_OPENER = {thought.opens.lower(): thought for thought in THOUGHTS}
_BY_CLOSER = {thought.closes.lower(): thought for thought in THOUGHTS if "|" not in thought.closes}
_BEFORE_ANSWER = _Markers(*_BY_OPENER, *_HEADERS)
_IN_THOUGHT = {thought: _Markers(thought.closes) for thought in THOUGHTS}
_IN_ANSWER = _Markers(*(thought.opens for thought in _THOUGHTS_ANYWHERE), *_WRAPPERS, _FENCE, "`", "\n")
_TAGS = _Markers(*_BY_OPENER, *_BY_CLOSER, _FENCE, "`", "\n").pattern
_TAG_START = re.compile(r"<[|/a-zA-Z]")
_WORD = re.compile(r"\S")


def split_reasoning(reply: str) -> SplitText:
    """A whole reply's reasoning and answer. A thought that never ends leaves no answer.

    The prompt is not needed: a thought that it opened shows by its closing tag.
    """
    if channels := _BARE_CHANNELS.match(reply):
        return SplitText(channels[1].strip(), channels[2])
    # Every marker holds one of these, which are far quicker to look for.
    bracketed = "]" in reply and ("K]" in reply or "k]" in reply)
    if not (("<" in reply and _TAG_START.search(reply)) or bracketed or "◁" in reply):
        return SplitText("", reply)
    return ReasoningSplitter(_only_closed(reply)).feed(reply, last=True)


def open_thought(prompt: str) -> Thought | None:
    """The thought that a chat template opened at the end of a prompt, for the model to continue."""
    end = prompt.rstrip()
    return next((thought for thought in THOUGHTS if end.endswith(thought.opens)), None)


def skip_thought(prompt: str) -> str:
    """What to add to a prompt so that the answer comes next, where its template leads into a thought."""
    if thought := open_thought(prompt):
        return f"\n{thought.closes}\n\n" if prompt.endswith("\n") else thought.closes + thought.answer_header
    return next((header for end, header in _ANSWER_CHANNELS.items() if prompt.endswith(end)), "")


class ReasoningSplitter:
    """Splits one reply piece by piece, with the same result wherever the pieces are cut."""

    def __init__(self, opened: Thought | None = None) -> None:
        self.thought = opened
        """The thought that the reply is in, if any."""
        self._answering, self._marked = False, opened is not None
        self._code = _Code()
        self._held, self._before = "", ""
        self._gap, self._blank = "", True
        """Space that counts only if more reasoning follows, and whether this thought has no words yet."""

    def feed(self, piece: str, last: bool = False) -> SplitText:
        """What has become certain. The last piece, which may be empty, brings out all that was held back."""
        text, at = self._before + self._held + piece, len(self._before)
        reasoning, answer = list[str](), list[str]()
        while True:
            if self.thought:
                reached = self._read_thought(self.thought, text, at, last, reasoning)
            elif self._answering:
                reached = self._read_answer(text, at, last, answer)
            else:
                reached = self._read_start(text, at, last)
            if reached is None:
                return SplitText("".join(reasoning), "".join(answer))
            at = reached

    def _read_start(self, text: str, at: int, last: bool) -> int | None:
        start = word.start() if (word := _WORD.search(text, at)) else len(text)
        if found := _BEFORE_ANSWER.pattern.match(text, start):
            self.thought, self._marked = _BY_OPENER.get(found[0].lower()), True
            return found.end()
        if not last and _BEFORE_ANSWER.unfinished_at(text, start) == start:
            return self._hold(text, at)
        self._answering = True
        # The space after a marker is not the answer's, but the indent of its first line is.
        return (text.rfind("\n", at, start) + 1 or start) if self._marked else at

    def _read_thought(self, thought: Thought, text: str, at: int, last: bool, out: list[str]) -> int | None:
        end, found = _next(_IN_THOUGHT[thought], text, at, last)
        if found and _is_quoted(text, found):
            out.append(self._trimmed(text[at : found.end()]))
            return found.end()
        out.append(self._trimmed(text[at:end]))
        if not found:
            return self._hold(text, end)
        if not self._blank:
            self._gap, self._blank = "\n\n", True
        self.thought = None
        return found.end()

    def _read_answer(self, text: str, at: int, last: bool, out: list[str]) -> int | None:
        end, found = _next(_IN_ANSWER, text, at, last)
        out.append(text[at:end])
        if not found:
            return self._hold(text, end)
        thought = _BY_OPENER.get(found[0].lower())
        mentioned = self._code.holds(found[0]) or _is_quoted(text, found)
        if mentioned or (thought and not _starts_sentence(text, found)):
            out.append(found[0])
        else:
            self.thought = thought
        return found.end()

    def _hold(self, text: str, at: int) -> None:
        self._before, self._held = text[max(0, at - 2) : at], text[at:]

    def _trimmed(self, reasoning: str) -> str:
        """Reasoning with no space at its ends, and a blank line between thoughts."""
        if self._blank:
            reasoning = reasoning.lstrip()
        if not (words := reasoning.rstrip()):
            self._gap += reasoning
            return ""
        gap, self._gap, self._blank = self._gap, reasoning[len(words) :], False
        return gap + words


class _Code:
    """Follows Markdown's code spans and fences, in which a marker is only text."""

    def __init__(self) -> None:
        self._in_fence = self._in_span = False

    def holds(self, marker: str) -> bool:
        """Take the next backtick, line end or marker. True unless it is a marker outside code."""
        if marker == _FENCE:
            self._in_fence, self._in_span = not self._in_fence, False
        elif marker in ("`", "\n"):
            self._in_span = marker == "`" and not self._in_span
        else:
            return self._in_fence or self._in_span
        return True


def _next(markers: _Markers, text: str, at: int, last: bool) -> tuple[int, re.Match[str] | None]:
    """How far the text is plain, and the marker that is there if enough has arrived to judge it."""
    found = markers.pattern.search(text, at)
    if last or (found and (found[0] == "\n" or len(text) >= found.end() + _LOOKAHEAD)):
        return found.start() if found else len(text), found
    return found.start() if found else markers.unfinished_at(text, at), None


def _only_closed(reply: str) -> Thought | None:
    """The thought whose closing tag comes first in a reply, unless the reply only speaks of the tag."""
    code, opened = _Code(), set[Thought]()
    has_unclosed_code = reply.count("`") % 2 == 1  # As a thought's drafts may be.
    for found in _TAGS.finditer(reply):
        tag = found[0].lower()
        ends_draft = has_unclosed_code and tag in _BY_CLOSER and reply.startswith("\n\n", found.end())
        if code.holds(tag) and not ends_draft:
            continue
        if tag in _BY_OPENER:
            opened.add(_BY_OPENER[tag])
        elif not (_BY_CLOSER[tag] in opened or _is_quoted(reply, found) or _is_in_sentence(reply, found)):
            return _BY_CLOSER[tag]
    return None


def _is_quoted(text: str, marker: re.Match[str]) -> bool:
    before = text[marker.start() - 1 : marker.start()]
    return bool(before) and before in _QUOTES and text.startswith(before, marker.end())


def _is_in_sentence(text: str, marker: re.Match[str]) -> bool:
    """As in "it ends with </think>, and then"."""
    return text.endswith((" ", "("), 0, marker.start()) and bool(_MID_SENTENCE.match(text, marker.end()))


def _starts_sentence(text: str, marker: re.Match[str]) -> bool:
    """Whether a thought can begin here, in the middle of an answer."""
    ends = ("\n", ".", "!", "?", ". ", "! ", "? ")
    return text.endswith(ends, 0, marker.start()) and not _MID_SENTENCE.match(text, marker.end())
