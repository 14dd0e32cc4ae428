"""Telling a cut thought from a cut answer, on a server that has no reasoning parser."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from ....agents.debate.chat import Reply, user
from ....agents.errors import ContextOverflow, RequestError
from ..interface import LimitRefused, Request, Send, Unanswered

EASY_QUESTION = (user("What is 1+1? Give only the number."),)
"""For finding out about a server at next to no cost."""
_ROOM_TO_THINK = (4096, 1024, 256)


class OpenThoughts:
    """Whether a chat template opens the thought in the prompt. Only a reply that closes it can show that."""

    def __init__(self) -> None:
        self._closed = Counter[bool]()
        self._asking, self._has_asked = asyncio.Lock(), False

    def note_finished(self, closed_a_thought: bool) -> None:
        self._closed[closed_a_thought] += 1

    async def split(self, reply: Reply, request: Request, send: Send) -> Reply:
        """The reply with its text as reasoning, if it was cut before it could close its thought."""
        unmarked = request.messages and reply.reasoning is None and reply.text.strip()
        if not (reply.finish_reason == "length" and unmarked):
            return reply
        async with self._asking:
            if not (self._closed or self._has_asked):
                await _get_a_finished_reply(request, send)
                self._has_asked = True
        # Most replies decide, since one may skip its thought, or merely quote the tag.
        if self._closed[True] >= max(1, self._closed[False]):
            return replace(reply, text="", reasoning=reply.text.strip())
        return reply


async def _get_a_finished_reply(like: Request, send: Send) -> None:
    with suppress(RequestError, Unanswered):
        for limit in _ROOM_TO_THINK:
            with suppress(ContextOverflow, LimitRefused):
                await send(replace(like, messages=EASY_QUESTION, max_tokens=limit, stop=(), tools=()))
                return
