"""From an embedded model's tokens to its reply: reasoning apart, cut at a stop string, and streamed."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any, NamedTuple, Protocol

from ...agents.debate.chat import Reply
from ...agents.reasoning import THOUGHTS, ReasoningSplitter, SplitText, Thought, open_thought
from .interface import OnText, OnToken, Request
from .tokens import Describer, Detokenizer, Drawn, template_of

_PROMPT_END = 64
"""Tokens enough to hold all that a template writes of the assistant's turn."""
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")


class Listeners(NamedTuple):
    on_text: OnText | None
    on_token: OnToken | None
    on_reasoning: OnText | None


class Splitter(Protocol):
    thought: Thought | None

    def feed(self, piece: str, last: bool = False) -> SplitText: ...


class ReplyFormat:
    """How one model marks its reasoning."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        fields = (getattr(tokenizer, "response_template", None) or {}).get("fields", {})
        declared = next((fields[name] for name in _REASONING_FIELDS if name in fields), None)
        # Where Moot knows the markers, its splitter also leaves alone an answer that only mentions them.
        self._own_parser = declared is not None and not _names_a_thought(str(declared).replace("\\", ""))
        self._own_thought = Thought(
            "", close if isinstance(close := (declared or {}).get("close"), str) else ""
        )
        marked = "".join([template_of(tokenizer), *tokenizer.get_added_vocab()])
        self.can_think = declared is not None or _names_a_thought(marked)

    def splitter(self, prompt: Sequence[int]) -> Splitter:
        end = self._tokenizer.decode(prompt[-_PROMPT_END:])
        if self._own_parser:
            return _OwnParser(self._tokenizer.get_response_parser(prefix=end), self._own_thought)
        return ReasoningSplitter(open_thought(end))


def _names_a_thought(text: str) -> bool:
    return any(thought.opens in text for thought in THOUGHTS)


class _OwnParser:
    """transformers' parser, for a model whose tokenizer declares a format of its own."""

    def __init__(self, parser: Any, thought: Thought) -> None:
        self._parser, self._thought = parser, thought
        self.thought: Thought | None = None
        self._split(parser.initial_events)

    def feed(self, piece: str, last: bool = False) -> SplitText:
        split = self._split(self._parser.feed(piece))
        if not last:
            return split
        unfinished, rest = self.thought, SplitText("", "")
        with suppress(ValueError):  # A reply that was cut may lack a field, or hold half of one.
            rest = self._split(self._parser.finalize()[1])
        self.thought = unfinished
        return SplitText(split.reasoning + rest.reasoning, split.text + rest.text)

    def _split(self, events: Sequence[dict[str, Any]]) -> SplitText:
        reasoning = text = ""
        for event in events:
            if event["field"] in _REASONING_FIELDS:
                self.thought = None if event["type"] == "region_close" else self._thought
                reasoning += event.get("text", "")
            elif event["field"] == "content":
                text += event.get("text", "")
        return SplitText(reasoning, text)


class ReplyWriter:
    """Collects one reply. Stop strings count only in the answer, so that none can end a thought."""

    def __init__(
        self, tokenizer: Any, request: Request, splitter: Splitter | None, listeners: Listeners
    ) -> None:
        self._splitter, self._listeners = splitter, listeners
        self._stops = request.stop if request.json_schema is None else ()
        self._decode = Detokenizer(tokenizer, after=None if splitter else request.token_ids[-1])
        self._describe = Describer(tokenizer, request)
        self._reasoning, self._text, self._held = list[str](), list[str](), ""
        self.tokens: list[int] = []
        self.stopped = False
        """Whether an end token or a stop string has come."""

    async def add_all(self, drawn: AsyncGenerator[Sequence[Drawn], None]) -> None:
        async with aclosing(drawn):
            async for tokens in drawn:
                self.add(tokens)
                if self.stopped:
                    return

    def add(self, tokens: Sequence[Drawn]) -> None:
        """Take tokens up to the reply's end."""
        on_token, piece = self._listeners.on_token, ""
        for token in tokens:
            self.tokens.append(token.id)
            if token.is_end:
                self.stopped = True
                break
            piece += (text := self._decode(token.id))
            if on_token:
                on_token(self._describe(token, text))
            if self._stops:
                self._write(piece)
                piece = ""
            if self.stopped:
                return
        self._write(piece)

    def end_reasoning(self, markers: Sequence[int]) -> None:
        """Add the tokens that close a thought for the model, if any. What follows is the answer as it is."""
        self.tokens += markers
        self._write("".join(map(self._decode, markers)), last=True)
        self._splitter = None

    def finish(self, prompt_tokens: int, whole: bool) -> Reply:
        self._write("", last=True)
        finish_reason, reasoning = "stop" if whole else "length", "".join(self._reasoning)
        return Reply("".join(self._text), finish_reason, prompt_tokens, len(self.tokens), reasoning or None)

    def _write(self, piece: str, last: bool = False) -> None:
        reasoning, text = self._splitter.feed(piece, last) if self._splitter else ("", piece)
        text = self._held + text
        if found := [at for stop in self._stops if (at := text.find(stop)) >= 0]:
            text, self._held, self._splitter, self.stopped = text[: min(found)], "", None, True
        else:  # Hold back what could be the start of a stop string.
            safe = max(0, len(text) - (0 if last else max(map(len, self._stops), default=1) - 1))
            text, self._held = text[:safe], text[safe:]
        for new, pieces, listener in (
            (reasoning, self._reasoning, self._listeners.on_reasoning),
            (text, self._text, self._listeners.on_text),
        ):
            if new:
                pieces.append(new)
                if listener:
                    listener(new)
