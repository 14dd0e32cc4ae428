"""One of a request's replies while it is written. The model's callbacks fill it, and `take` drains it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ...agents.debate.chat import Reply
from ...runtime.engines.interface import Token
from .text import GAP


@dataclass(slots=True)
class Delta:
    """What is new in a choice. It holds reasoning and then the answer only if the reply is sent whole."""

    reasoning: str = ""
    text: str = ""
    working_tokens: list[Token] = field(default_factory=list)
    answer_tokens: list[Token] = field(default_factory=list)
    readout: list[Token] = field(default_factory=list)
    finish: str | None = None


class Choice:
    def __init__(self, wake: Callable[[], None], streams: bool, inline: bool, readout: bool) -> None:
        """`wake` is called when there is something to take. With `inline`, reasoning is sent as text."""
        self._wake, self._streams, self._inline, self._readout = wake, streams, inline, readout
        self._deltas: list[Delta] = []
        self._unplaced: list[Token] = []  # A token comes before its text, which shows where it belongs.
        self._reasoned = self._answered = False
        self.reply: Reply | None = None

    def take(self) -> list[Delta]:
        deltas, self._deltas = self._deltas, []
        return deltas

    def on_token(self, token: Token) -> None:
        self._unplaced.append(token)
        if self._readout:
            self._delta().readout.append(token)

    def on_reasoning(self, text: str) -> None:
        self._reasoned, delta = True, self._delta()
        if self._inline:
            delta.text += text
            delta.answer_tokens += self._unplaced
        else:
            delta.reasoning += text
            delta.working_tokens += self._unplaced
        self._unplaced.clear()

    def on_text(self, text: str) -> None:
        delta = self._delta()
        if self._streams and delta.reasoning:  # Many clients read one or the other from a chunk.
            self._deltas.append(delta := Delta())
        if not self._answered:
            self._answered = True
            if not self._inline:
                delta.working_tokens += self._leading_up_to(text)
            elif self._reasoned:
                text = GAP + text
        delta.text += text
        delta.answer_tokens += self._unplaced
        self._unplaced.clear()

    def finish(self, reply: Reply) -> None:
        if not self._streams:
            tokens, self._unplaced = self._unplaced, []
            if reply.reasoning:
                self.on_reasoning(reply.reasoning)
            self._unplaced = tokens
            if reply.text:
                self.on_text(reply.text)
        delta = self._delta()
        only_reasoned = self._reasoned and not (self._answered or self._inline)
        (delta.working_tokens if only_reasoned else delta.answer_tokens).extend(self._unplaced)
        self.reply, delta.finish = reply, reply.finish_reason

    def _delta(self) -> Delta:
        if not self._deltas:
            self._deltas.append(Delta())
        if self._streams:
            self._wake()
        return self._deltas[-1]

    def _leading_up_to(self, answer: str) -> Sequence[Token]:
        """Take the tokens that come before the start of the answer, such as tags."""
        written = "".join(token.text for token in self._unplaced)
        if not self._reasoned and written.startswith(answer):
            return []
        start, count, end = written.rfind(answer), 0, 0
        for number, token in enumerate(self._unplaced, 1):
            end += len(token.text)
            if token.text and end <= start:  # A token with no text is the first part of a character.
                count = number
        leading, self._unplaced = self._unplaced[:count], self._unplaced[count:]
        return leading
