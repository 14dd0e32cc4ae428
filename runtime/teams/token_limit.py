"""The length of a reply: the user's limit, or else a short one until the model's thinking fills it."""

from dataclasses import replace

from ...agents.debate.chat import Reply
from ...agents.errors import ContextOverflow
from ..config import MAX_TOKENS_CEILING, Sampling
from ..engines.interface import LimitRefused, Request, Send

_ROOM_TO_THINK = 4096
_GROWTH = 4
_SMALLEST_CONTEXT = 256


class TokenLimit:
    """One speaker's limit. It is kept between turns, so that only the first ones pay to find it."""

    def __init__(self, sampling: Sampling) -> None:
        self._least = self._most = sampling.max_tokens
        if "max_tokens" in sampling.defaults:
            self._most = max(self._least, MAX_TOKENS_CEILING)
        self._told_to_think = sampling.thinking or sampling.reasoning_effort not in (None, "none")
        self.tokens = min(self._most, max(self._least, _ROOM_TO_THINK if self._told_to_think else 0))

    async def generate(self, request: Request, send: Send) -> Reply:
        """Ask again with more room while that can help. The reply counts every try's tokens."""
        replies: list[Reply] = []
        limit = wanted = self.tokens
        too_short, ceiling = 0, self._most
        while limit > too_short:
            try:
                reply = await send(replace(request, max_tokens=limit))
            except (ContextOverflow, LimitRefused) as refusal:  # The server has no room for this limit.
                if limit == self._least:
                    raise
                limit = ceiling = max(self._least, limit * 3 // 4)
                if isinstance(refusal, LimitRefused):  # Unlike an overflow, it holds for every prompt.
                    wanted, self.tokens = limit, min(self.tokens, limit)
                continue
            replies.append(reply)
            if self._has_thought(reply):
                self.tokens = max(self.tokens, limit)
            if not (better := self._better_limit(request, reply, limit)):
                break
            wanted = min(better, self._most)
            too_short, limit = limit, min(wanted, ceiling)
        last = replies[-1]
        if _is_unfinished(request, last) and _was_crowded(last, wanted):
            last = replace(last, crowded=True)
        return last.after(replies[:-1])

    def _has_thought(self, reply: Reply) -> bool:
        return self._told_to_think or reply.reasoning is not None or not reply.text.strip()

    def _better_limit(self, request: Request, reply: Reply, limit: int) -> int | None:
        if reply.finish_reason != "length" or self._context_is_full(reply, limit):
            return None
        if self._has_thought(reply):
            return max(_ROOM_TO_THINK, _GROWTH * limit, self.tokens)
        is_useless = request.json_schema is not None and _is_unfinished(request, reply)
        return _GROWTH * self._least if is_useless else None

    def _context_is_full(self, reply: Reply, limit: int) -> bool:
        """A low count alone may only mean that the server left out the thinking that it hid."""
        is_all_counted = reply.reasoning or reply.completion_tokens > self._least
        return bool(is_all_counted) and _stopped_short(reply, limit)


def _is_unfinished(request: Request, reply: Reply) -> bool:
    """The embedded engines close JSON that is about to be cut."""
    is_whole_json = request.json_schema is not None and reply.text.rstrip().endswith("}")
    return reply.finish_reason == "length" and not is_whole_json


def _stopped_short(cut: Reply, limit: int) -> bool:
    """Whether a reply was cut by the end of the context, and not by its limit."""
    length = cut.prompt_tokens + cut.completion_tokens
    return cut.completion_tokens < 0.9 * limit and length >= _SMALLEST_CONTEXT


def _was_crowded(cut: Reply, limit: int) -> bool:
    """Whether its prompt is also long enough that a shorter one would matter."""
    return _stopped_short(cut, limit) and cut.prompt_tokens > cut.completion_tokens / 4
