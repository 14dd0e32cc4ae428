"""What every engine that holds its model does with a request. The engines themselves only draw tokens."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from threading import Lock
from typing import Any

from llguidance import LLTokenizer

from ...agents.debate.chat import Reply
from ...agents.errors import RequestError
from .interface import OnText, OnToken, Request
from .json_guide import JsonGuide, vocabulary_of
from .reply_writer import Listeners, ReplyFormat, ReplyWriter, Splitter
from .tokens import Detokenizer, Drawn, prompt_ids
from .tool_format import ToolFormat

_ROOM_AFTER_A_THOUGHT = 64
"""The tokens that a thought must leave for JSON, beyond its shortest form."""


class EmbeddedEngine(ABC):
    def __init__(self, tokenizer: Any, config: Any, context: int, ends: int | Collection[int] | None) -> None:
        """`ends` are the tokens that end a reply, beside the tokenizer's own."""
        self.tokenizer, self.config, self._context = tokenizer, config, context
        named = [tokenizer.eos_token_id, *(ends if isinstance(ends, Collection) else [ends])]
        self._ends = {token for token in named if token is not None and token < len(tokenizer)}
        self._format = ReplyFormat(tokenizer)
        self._vocabulary: LLTokenizer | None = None
        self._vocabulary_lock = Lock()

    @abstractmethod
    def _draw(
        self, request: Request, guide: JsonGuide | None = None, live: bool = True
    ) -> AsyncGenerator[Sequence[Drawn], None]:
        """Continue `request.token_ids` up to an end token, `max_tokens`, or the end of the guide's JSON.

        Unless `live`, the tokens may all come at once. Closing the generator stops the work.
        """

    async def generate(
        self,
        request: Request,
        on_text: OnText | None = None,
        on_token: OnToken | None = None,
        on_reasoning: OnText | None = None,
    ) -> Reply:
        prompt = prompt_ids(self.tokenizer, request, self._context)
        request.check_fit(self.config)
        if request.max_tokens < 1:
            raise RequestError("max_tokens must be at least 1.")
        limit = min(request.max_tokens, self._context - len(prompt))
        request = replace(request, token_ids=prompt, max_tokens=limit)
        listeners = Listeners(on_text, on_token, on_reasoning)
        splitter = self._format.splitter(prompt) if request.messages else None
        if request.tools:
            return await self._generate_with_tools(request, splitter, listeners)
        writer = ReplyWriter(self.tokenizer, request, splitter, listeners)
        if request.json_schema is None:
            await writer.add_all(self._draw(request, live=any(listeners) or bool(request.stop)))
            return writer.finish(len(prompt), whole=writer.stopped)

        guide = await asyncio.to_thread(self._guide, request.json_schema, limit)
        writer.end_reasoning(
            await self._think(request, guide, writer) if splitter and self._format.can_think else []
        )
        request = continued(request, writer.tokens)
        guide.room = request.max_tokens
        if guide.room:
            await writer.add_all(self._draw(request, guide))
        return writer.finish(len(prompt), whole=(writer.stopped or guide.done) and not guide.cut)

    async def _generate_with_tools(
        self, request: Request, splitter: Splitter | None, listeners: Listeners
    ) -> Reply:
        """Its text comes at the end, since only then is it known which part of it is a call."""
        format = await asyncio.to_thread(lambda: self._tool_format)
        writer = ReplyWriter(self.tokenizer, request, splitter, listeners._replace(on_text=None))
        await writer.add_all(self._draw(request))
        reply = writer.finish(len(request.token_ids), whole=writer.stopped)
        reply = format.with_calls(reply, request, writer.tokens) if writer.stopped else reply
        if listeners.on_text and reply.text:
            listeners.on_text(reply.text)
        return reply

    @cached_property
    def _tool_format(self) -> ToolFormat:
        return ToolFormat.of(self.tokenizer, self.tokenizer.name_or_path)

    def _guide(self, schema: dict[str, Any], room: int) -> JsonGuide:
        with self._vocabulary_lock:
            self._vocabulary = self._vocabulary or vocabulary_of(self.tokenizer, self._ends)
        return JsonGuide(self._vocabulary, schema, room)

    async def _think(self, request: Request, guide: JsonGuide, writer: ReplyWriter) -> list[int]:
        """Let the model write freely until it starts to answer, and keep what came before that.

        Returns the tokens that close its thought, if it did not do so in time.
        """
        room = request.max_tokens - guide.reserve - min(_ROOM_AFTER_A_THOUGHT, request.max_tokens // 4)
        lookout = _Lookout(self.tokenizer, self._format.splitter(request.token_ids))
        if room > 0:
            async with aclosing(self._draw(replace(request, max_tokens=room))) as drawn:
                async for tokens in drawn:
                    writer.add(lookout.before_answer(tokens))
                    if lookout.finished:
                        break
        writer.add(lookout.finish())
        thought = lookout.splitter.thought
        closing = thought.closes + thought.answer_header if thought else ""
        markers = self.tokenizer.encode(closing, add_special_tokens=False)
        return markers[: request.max_tokens - len(writer.tokens)]


def continued(request: Request, written: Sequence[int]) -> Request:
    """The request for the rest of a reply: steered from the same place, with random numbers of its own."""
    count, steering = len(written), request.steering
    return replace(
        request,
        token_ids=[*request.token_ids, *written],
        max_tokens=request.max_tokens - count,
        steering=steering and replace(steering, resumed=steering.resumed + count),
        seed=None if request.seed is None else request.seed ^ count,
        preferred_seed=None if request.preferred_seed is None else request.preferred_seed ^ count,
    )


class _Lookout:
    """Finds where a reply's answer starts, holding back each token until it is known to come before that."""

    def __init__(self, tokenizer: Any, splitter: Splitter) -> None:
        self.splitter, self._decode = splitter, Detokenizer(tokenizer)
        self._held: list[tuple[Drawn, str]] = []
        self._answered = self.finished = False

    def before_answer(self, tokens: Sequence[Drawn]) -> list[Drawn]:
        known: list[Drawn] = []
        for token in tokens:
            self.finished |= token.is_end
            if self.finished:
                break
            self._held.append((token, piece := self._decode(token.id)))
            reasoning, text = self.splitter.feed(piece)
            self._answered = self.finished = bool(text)
            if reasoning or text:
                known += self._release(text)
        return known

    def finish(self) -> list[Drawn]:
        return [] if self._answered else self._release(self.splitter.feed("", last=True).text)

    def _release(self, answer: str) -> list[Drawn]:
        held, self._held, left = self._held, [], len(answer)
        while answer and held and (left > 0 or not held[-1][1]):
            left -= len(held.pop()[1])
        return [token for token, _ in held]
