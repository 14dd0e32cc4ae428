"""The loaded model as a client meets it: an answer, with the model's own debate as its reasoning."""

import sys
from dataclasses import replace
from typing import Any

from ...agents.debate.chat import Reply
from ...agents.debate.transcript import CONSENSUS, END
from ...agents.errors import ContextOverflow
from ...runtime.engines.interface import OnText, OnToken, Request, SteerableEngine, Token
from ...runtime.engines.json_guide import check_schema
from ...runtime.engines.tokens import prompt_ids
from .text import TagSplitter


class ServedModel:
    def __init__(self, engine: SteerableEngine, tokenizer: Any) -> None:
        self.engine, self.tokenizer = engine, tokenizer
        tags = tokenizer.get_added_vocab()
        # Training gives every model the end tag, and the others only to one that learns to write them.
        self._trained, self._consensus = END in tags, tags.get(CONSENSUS)

    async def generate(
        self,
        request: Request,
        inline: bool,
        on_text: OnText | None = None,
        on_token: OnToken | None = None,
        on_reasoning: OnText | None = None,
    ) -> Reply:
        """As an engine generates. With `inline`, a trained model's working stays in the text."""
        if not self._trained:
            return await self.engine.generate(request, on_text, on_token, on_reasoning)
        has_working = self._consensus is not None and not inline
        text = TagSplitter(not has_working, on_text, on_reasoning)
        if has_working and (request.stop or request.json_schema is not None):
            reply = await self._work_then_answer(request, text, on_token)
        else:
            reply = await self._write(request, text, on_token)
        text.finish(reply.finish_reason == "length", request.stop)
        return replace(reply, text=str(text.answer), reasoning=str(text.working) or None)

    async def check_health(self) -> None:
        """Only an engine with its own processes can die."""
        if check := getattr(self.engine, "check_health", None):
            await check()

    async def _write(self, request: Request, text: TagSplitter, on_token: OnToken | None) -> Reply:
        feed = text.feed if request.json_schema is None else text.answer.write  # JSON may quote a tag.
        if text.streams:
            return await self.engine.generate(request, feed, on_token, text.working.write)
        reply = await self.engine.generate(request, None, on_token)
        text.working.write(reply.reasoning or "")
        feed(reply.text)
        return reply

    async def _work_then_answer(self, request: Request, text: TagSplitter, on_token: OnToken | None) -> Reply:
        """Stop strings and a schema are meant for the answer, so the working is generated without them."""
        if request.json_schema is not None:
            check_schema(request.json_schema)  # Now, and not after the working has been streamed.
        written: list[int] = []

        def note(token: Token) -> None:
            written.append(token.id)
            if on_token:
                on_token(token)

        working = await self._write(replace(request, stop=[CONSENSUS], json_schema=None), text, note)
        if self._consensus in written:
            del written[written.index(self._consensus) :]
        elif request.json_schema is None:
            return working
        text.conclude()
        cut_short, left = (
            replace(working, finish_reason="length"),
            request.max_tokens - working.completion_tokens,
        )
        if left <= 0:
            return cut_short
        written += self.tokenizer.encode(f"{CONSENSUS}:", add_special_tokens=False)
        rest = replace(
            request,
            messages=(),
            token_ids=[*prompt_ids(self.tokenizer, request, sys.maxsize), *written],
            max_tokens=left,
            steering=request.steering and replace(request.steering, resumed=len(written)),
        )
        try:
            answer = await self._write(rest, text, on_token)
        except ContextOverflow:
            return cut_short
        generated = working.completion_tokens + answer.completion_tokens
        return replace(working, finish_reason=answer.finish_reason, completion_tokens=generated)
