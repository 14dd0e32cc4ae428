"""A model's own debate as a client sees it: the working and the verdict, without the tags."""

import re

from ...agents.debate.transcript import TAG

_TAGS = re.compile(rf"(?<!\s)\s*(?:{TAG.pattern}:?\s*)+")
# What later text may yet turn into part of a run of tags: space, whole tags and the start of one.
_UNDECIDED = re.compile(rf"(?<!\s)(?:\s|{TAG.pattern}:?)*+(?:<(?:\|[\w -]{{0,40}}\|?)?)?\Z")


class Untagged:
    """Turns each run of tags into a blank line, or into nothing at either end, however the text is cut up."""

    def __init__(self) -> None:
        self._held = ""
        self._started = self._tagged = False

    def feed(self, piece: str) -> str:
        """The text that is now safe to show."""
        text = self._held + piece
        cut = undecided.start() if (undecided := _UNDECIDED.search(text)) else len(text)
        self._held = text[cut:]
        return self._show(text[:cut], last=False)

    def finish(self) -> str:
        shown = self._show(self._held, last=True)
        return shown.rstrip() if self._tagged else shown  # An engine drops the end tag, and not its gap.

    def _show(self, text: str, last: bool) -> str:
        def gap(tags: re.Match[str]) -> str:
            opens = tags.start() == 0 and not self._started
            return "" if opens or (last and tags.end() == len(text)) else "\n\n"

        shown, tags = _TAGS.subn(gap, text)
        self._tagged = self._tagged or tags > 0
        self._started = self._started or shown != ""
        return shown
