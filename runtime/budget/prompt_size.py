"""The most tokens that a prompt can have, without knowing the model's tokenizer."""

import json
from collections import Counter, deque

from ..engines.interface import Request

_TOKENS_AROUND_A_LINE = 2
_TOKENS_AROUND_A_MESSAGE = 8
_TOKENS_OF_A_TEMPLATE = 100
_TOKENS_AROUND_TOOLS = 600
"""Templates and providers add instructions on how to call them."""
_REMEMBERED = 8


def most_prompt_tokens(request: Request) -> int:
    """No tokenizer makes more than one token of a byte."""
    sizes = (_bytes_in(text) + _TOKENS_AROUND_A_MESSAGE for text in _texts(request))
    template = _TOKENS_OF_A_TEMPLATE + (_TOKENS_AROUND_TOOLS if request.tools else 0)
    return len(request.token_ids) + sum(sizes) + template


class BilledPrompts:
    """One debate's latest prompts to one model. They share most of their lines with its next."""

    def __init__(self) -> None:
        self._billed = deque[tuple[Request, int]](maxlen=_REMEMBERED)

    def add(self, request: Request, prompt_tokens: int) -> None:
        self._billed.append((request, prompt_tokens))

    def most_tokens(self, request: Request) -> int:
        """What one of them was billed, and a token for each byte of the lines that it lacks."""
        lines, most = _lines(request), most_prompt_tokens(request)
        joints = _TOKENS_AROUND_A_LINE * lines.total() + _TOKENS_AROUND_A_MESSAGE * len(_texts(request))
        for earlier, billed in self._billed:
            if request.tools and not earlier.tools:
                continue
            if earlier.tools != request.tools:
                continue
            new = sum(map(_bytes_in, (lines - _lines(earlier)).elements()))
            most = min(most, billed + len(request.token_ids) + new + joints)
        return most


def _texts(request: Request) -> list[str]:
    extras = [json.dumps(extra) for extra in (request.json_schema, request.template_arguments) if extra]
    return [*request.texts, *extras]


def _lines(request: Request) -> Counter[str]:
    return Counter(line for text in _texts(request) for line in text.split("\n"))


def _bytes_in(text: str) -> int:
    return len(text.encode(errors="replace"))
