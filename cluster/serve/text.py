"""A model's own debate as a client sees it: the working and the answer, without the tags."""

import re
from collections.abc import Sequence

from ...agents.debate.transcript import CONSENSUS, TAG
from ...runtime.engines.interface import OnText

GAP = "\n\n"
_TAGS = re.compile(rf"(?<!\s)\s*(?:{TAG.pattern}:?\s*)+")
# What later text may yet turn into part of a run of tags: space, whole tags and the start of one.
_UNDECIDED = re.compile(rf"(?<!\s)(?:\s|{TAG.pattern}:?)*+(?:<(?:\|[\w -]{{0,40}}\|?)?)?\Z")


def before_stop(text: str, stops: Sequence[str]) -> str:
    return text[: min((at for stop in stops if (at := text.find(stop)) >= 0), default=None)]


class Blocks:
    """Stretches of text with a blank line between them, passed on as they grow."""

    def __init__(self, on_text: OnText | None) -> None:
        self._on_text, self._pieces = on_text, list[str]()
        self._ended, self._last_start = False, 0

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def __str__(self) -> str:
        return "".join(self._pieces)

    @property
    def last(self) -> str:
        return "".join(self._pieces[self._last_start :]).removeprefix(GAP)

    def write(self, text: str) -> None:
        if not text:
            return
        if self._ended:
            text, self._ended, self._last_start = GAP + text, False, len(self._pieces)
        self._pieces.append(text)
        if self._on_text:
            self._on_text(text)

    def end_block(self) -> None:
        self._ended = bool(self._pieces)


class TagSplitter:
    """Sorts what a trained model writes into its working and its answer, however the text is cut up.

    The answer is what follows the consensus tag. With `inline`, the working is part of the answer.
    """

    def __init__(
        self, inline: bool, on_text: OnText | None = None, on_reasoning: OnText | None = None
    ) -> None:
        self.answer, self.working = Blocks(on_text), Blocks(on_reasoning)
        # Text before any tag is kept back: it is working if a tag follows, and otherwise the answer.
        self._opening = Blocks(None)
        self._part = self.answer if inline else self._opening
        self._inline, self._held = inline, ""
        self.streams = on_text is not None

    def feed(self, piece: str) -> None:
        text = self._held + piece
        if "<" not in text and not text[-1:].isspace():  # Most pieces, which need no search.
            self._held = ""
            self._part.write(text)
            return
        cut = undecided.start() if (undecided := _UNDECIDED.search(text)) else len(text)
        self._held = text[cut:]
        self._sort(text[:cut])

    def conclude(self) -> None:
        """End the working, whether or not the model has. What is fed next is the answer."""
        self._sort(self._held + CONSENSUS)
        self._held = f"{CONSENSUS}:"  # So the space that follows it is dropped, as usual.

    def finish(self, cut_short: bool, stops: Sequence[str] = ()) -> None:
        """A model that ends with no consensus answers with its last voice, as far as one of `stops`."""
        # An engine drops the end tag, and not the gap before it.
        self._sort(self._held if cut_short else self._held.rstrip())
        if self._part is self._opening:
            self.answer.write(before_stop(str(self._opening), stops))
        elif self._part is self.working and not (self.answer or cut_short):
            self.answer.write(before_stop(self.working.last, stops))

    def _sort(self, text: str) -> None:
        start = 0
        for tags in _TAGS.finditer(text):
            self._part.write(text[start : tags.start()])
            self._follow(tags[0])
            start = tags.end()
        self._part.write(text[start:])

    def _follow(self, tags: str) -> None:
        if self._part is self._opening:
            self.working.write(str(self._opening))
        self.working.end_block()
        self.answer.end_block()
        concludes = CONSENSUS in tags and not self.answer
        self._part = self.answer if concludes or self._inline else self.working
