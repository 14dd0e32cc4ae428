"""The length of a reply where the user set none: short, until the model's thinking fills it."""

from collections.abc import Sequence
from dataclasses import replace

from ...agents.debate.chat import Reply
from ...agents.errors import ContextOverflow
from ..config import MAX_TOKENS_CEILING, Sampling
from ..engines.interface import LimitRefused, Request, Send

_ROOM_TO_THINK = 4096
_GROWTH = 4


class TokenLimit:
    """One speaker's limit. It is kept between turns, so that only the first ones pay to find it."""

    def __init__(self, sampling: Sampling) -> None:
        self._default = sampling.max_tokens
        self._told_to_think = sampling.thinking or sampling.reasoning_effort not in (None, "none")
        self.tokens = max(self._default, _ROOM_TO_THINK) if self._told_to_think else self._default

    async def generate(self, request: Request, send: Send) -> Reply:
        """Ask again with more room while thinking fills the limit. The reply counts every try's tokens."""
        replies: list[Reply] = []
        limit, too_short, ceiling = self.tokens, 0, MAX_TOKENS_CEILING
        while limit > too_short:
            try:
                replies.append(await send(replace(request, max_tokens=limit)))
            except (ContextOverflow, LimitRefused):  # Servers refuse a limit that they have no room for.
                if limit == self._default:
                    raise
                limit = ceiling = max(self._default, limit * 3 // 4)
                continue
            self.tokens = max(self.tokens, limit) if ceiling == MAX_TOKENS_CEILING else limit
            if not self._needs_more(replies[-1], limit):
                break
            too_short, limit = limit, min(ceiling, max(_ROOM_TO_THINK, _GROWTH * limit, self.tokens))
        return _last_with_all_tokens(replies)

    def _needs_more(self, reply: Reply, limit: int) -> bool:
        thought = self._told_to_think or reply.reasoning is not None or not reply.text.strip()
        context_is_full = self._default < reply.completion_tokens < 0.9 * limit
        return reply.finish_reason == "length" and thought and not context_is_full


def _last_with_all_tokens(replies: Sequence[Reply]) -> Reply:
    return replace(
        replies[-1],
        prompt_tokens=sum(reply.prompt_tokens for reply in replies),
        completion_tokens=sum(reply.completion_tokens for reply in replies),
    )
