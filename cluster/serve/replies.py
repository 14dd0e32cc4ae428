"""Running one HTTP request's generations, and answering with all of them at once or as a stream."""

import asyncio
import json
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import uuid4

from starlette.responses import JSONResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

from ...agents.debate.chat import Reply
from ...agents.errors import RequestError
from ...runtime.engines.interface import Request, Token
from .protocol import ApiError, ChatBody, CompletionBody
from .text import Untagged


@dataclass
class Traffic:
    """The requests that one replica has taken on."""

    most: int
    count_tokens: Callable[[Reply], None] = lambda _: None
    active: int = 0


class Event(NamedTuple):
    """What is new in one choice. Its last event says why it finished."""

    choice: int
    text: str
    tokens: Sequence[Token]
    finish: str | None


class Completion:
    """An ASGI response. A task for each choice fills `_events`, and the answer drains it.

    The tasks live only as long as the call, which the server cancels when the client disconnects.
    """

    def __init__(
        self, engine: Any, body: ChatBody | CompletionBody, requests: Sequence[Request], traffic: Traffic
    ) -> None:
        self.engine, self.body, self.requests, self.traffic = engine, body, requests, traffic
        self._head = {
            "id": f"{body.ID_PREFIX}-{uuid4().hex}",
            "created": int(time.time()),
            "model": body.model,
        }
        self._events: asyncio.Queue[Event | ApiError] = asyncio.Queue()
        self._replies: dict[int, Reply] = {}
        self._offsets = Counter[int]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.traffic.active >= self.traffic.most:
            raise ApiError(503, "The server's queue is full: try again shortly.", code="overloaded")
        self.traffic.active += 1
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
            self.traffic.active -= 1
            for task in tasks:
                task.cancel()

    async def _generate(self, index: int, request: Request) -> None:
        text, tokens = Untagged(), list[Token]()

        def emit(shown: str, finish: str | None = None) -> None:
            self._events.put_nowait(Event(index, shown, tuple(tokens), finish))
            tokens.clear()

        on_text = (lambda piece: emit(text.feed(piece))) if self.body.stream else None
        details = {"on_token": tokens.append} if self.body.readout or request.logprobs is not None else {}
        try:
            reply = await self.engine.generate(request, on_text, **details)
        except RequestError as error:
            self._events.put_nowait(ApiError(400, str(error)))
        except Exception:
            logging.getLogger(__name__).exception("Generation failed.")
            self._events.put_nowait(ApiError(500, "Generation failed; the server's log has the cause."))
        else:
            self._replies[index] = reply
            self.traffic.count_tokens(reply)
            unsent = "" if self.body.stream else text.feed(reply.text)
            emit(unsent + text.finish(), reply.finish_reason)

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
        choices = [self._choice(event, self.body.whole(event.text)) for event in finished]
        return self._head | {"object": self.body.OBJECT, "choices": choices, "usage": self._usage()}

    async def _stream(self, events: AsyncIterator[Event]) -> AsyncIterator[str]:
        head = self._head | {"object": self.body.CHUNK_OBJECT}
        started: set[int] = set()
        try:
            async for event in events:
                if event.text or event.tokens or event.finish:
                    piece = self.body.piece(event.text, first=event.choice not in started)
                    started.add(event.choice)
                    yield _line(head | {"choices": [self._choice(event, piece)]})
        except ApiError as error:
            yield _line(error.body)
            return
        if self.body.stream_options.include_usage:
            yield _line(head | {"choices": [], "usage": self._usage()})
        yield "data: [DONE]\n\n"

    def _choice(self, event: Event, content: dict[str, Any]) -> dict[str, Any]:
        choice = {"index": event.choice, **content, "logprobs": None, "finish_reason": event.finish}
        if self.body.alternatives is not None:
            choice["logprobs"] = self.body.scored(event.tokens, self._offsets[event.choice])
            self._offsets[event.choice] += sum(len(token.text) for token in event.tokens)
        if self.body.readout:
            choice["readout"] = [{"token": token.text, "values": token.readout} for token in event.tokens]
        return choice

    def _usage(self) -> dict[str, int]:
        # A prompt counts once, however many choices it has.
        prompt = sum(
            reply.prompt_tokens for index, reply in self._replies.items() if index % self.body.n == 0
        )
        completion = sum(reply.completion_tokens for reply in self._replies.values())
        return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def _line(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"
