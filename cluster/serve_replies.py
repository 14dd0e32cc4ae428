"""Running one HTTP request's generations, and answering with all of them at once or as a stream."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any
from uuid import uuid4

from starlette.responses import JSONResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

from ..agents.chat import Reply
from ..runtime.engine import Engine, Request, RequestError
from .serve_protocol import ApiError, ChatBody, CompletionBody
from .serve_text import Untagged

Event = tuple[int, str, str | None]
"""A choice's index, its new text and, on its last event, why it finished."""


class Completion:
    """An ASGI response. A task for each choice fills `_events`, and the answer drains it.

    The tasks live only as long as the call, which the server cancels when the client disconnects.
    """

    def __init__(self, engine: Engine, body: ChatBody | CompletionBody, requests: Sequence[Request]) -> None:
        self.engine, self.body, self.requests = engine, body, requests
        self._head = {
            "id": f"{body.ID_PREFIX}-{uuid4().hex}",
            "created": int(time.time()),
            "model": body.model,
        }
        self._events: asyncio.Queue[Event | ApiError] = asyncio.Queue()
        self._replies: dict[int, Reply] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tasks = [asyncio.create_task(self._generate(*choice)) for choice in enumerate(self.requests)]
        try:
            # An engine refuses a request before it writes any text, so the status line waits for some.
            events = self._drain(await self._next())
            if self.body.stream:
                response = StreamingResponse(self._stream(events), media_type="text/event-stream")
            else:
                response = JSONResponse(await self._whole(events))
            await response(scope, receive, send)
        finally:
            for task in tasks:
                task.cancel()

    async def _generate(self, index: int, request: Request) -> None:
        text = Untagged()

        def on_text(piece: str) -> None:
            self._events.put_nowait((index, text.feed(piece), None))

        try:
            reply = await self.engine.generate(request, on_text if self.body.stream else None)
        except RequestError as error:
            self._events.put_nowait(ApiError(400, str(error)))
        except Exception:
            logging.getLogger(__name__).exception("Generation failed.")
            self._events.put_nowait(ApiError(500, "Generation failed; the server's log has the cause."))
        else:
            self._replies[index] = reply
            unsent = "" if self.body.stream else text.feed(reply.text)
            self._events.put_nowait((index, unsent + text.finish(), reply.finish_reason))

    async def _next(self) -> Event:
        if isinstance(event := await self._events.get(), ApiError):
            raise event
        return event

    async def _drain(self, event: Event) -> AsyncIterator[Event]:
        yield event
        while len(self._replies) < len(self.requests) or not self._events.empty():
            yield await self._next()

    async def _whole(self, events: AsyncIterator[Event]) -> dict[str, Any]:
        finished = sorted([event async for event in events])
        choices = [_choice(index, self.body.whole(text), finish) for index, text, finish in finished]
        return self._head | {"object": self.body.OBJECT, "choices": choices, "usage": self._usage()}

    async def _stream(self, events: AsyncIterator[Event]) -> AsyncIterator[str]:
        head = self._head | {"object": self.body.CHUNK_OBJECT}
        started: set[int] = set()
        try:
            async for index, text, finish in events:
                if text or finish:
                    piece = self.body.piece(text, first=index not in started)
                    started.add(index)
                    yield _event(head | {"choices": [_choice(index, piece, finish)]})
        except ApiError as error:
            yield _event(error.body)
            return
        if self.body.stream_options.include_usage:
            yield _event(head | {"choices": [], "usage": self._usage()})
        yield "data: [DONE]\n\n"

    def _usage(self) -> dict[str, int]:
        # A prompt counts once, however many choices it has.
        prompt = sum(
            reply.prompt_tokens for index, reply in self._replies.items() if index % self.body.n == 0
        )
        completion = sum(reply.completion_tokens for reply in self._replies.values())
        return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def _choice(index: int, content: dict[str, Any], finish: str | None) -> dict[str, Any]:
    return {"index": index, **content, "logprobs": None, "finish_reason": finish}


def _event(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"
