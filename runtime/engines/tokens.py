"""Between text and token ids, the same way for every embedded engine and for training."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError
from tokenizers.decoders import DecodeStream

from ...agents.debate.chat import Message, without_system_role
from ...agents.errors import ContextOverflow, RequestError
from ..steering.vectors import Values
from .interface import Request, Token


@lru_cache(maxsize=16)
def _special_pattern(tokenizer: Any, size: int) -> re.Pattern[str]:
    special = [t.content for t in tokenizer.added_tokens_decoder.values() if t.special and len(t.content) > 1]
    return re.compile("|".join(map(re.escape, special)) or "(?!)")


def as_text(tokenizer: Any, text: str) -> str:
    """Break up the tokenizer's special tokens, so that nobody's text can end a turn or forge a tag."""
    return _special_pattern(tokenizer, len(tokenizer)).sub(
        lambda found: f"{found[0][0]} {found[0][1:]}", text
    )


def encode_chat(tokenizer: Any, messages: Sequence[Message]) -> list[int]:
    """The prompt that asks for the assistant's next turn."""
    messages = [{"role": m["role"], "content": as_text(tokenizer, m["content"])} for m in messages]
    if not tokenizer.chat_template:
        raise RequestError("The model has no chat template: choose an instruction-tuned model.")
    for attempt in (messages, without_system_role(messages)):
        try:
            text = tokenizer.apply_chat_template(attempt, tokenize=False, add_generation_prompt=True)
        except TemplateError:
            continue
        # Some templates drop a system message without complaint, and the persona with it.
        if attempt is not messages or all(
            m["content"].strip() in text for m in attempt if m["role"] == "system"
        ):
            return tokenizer.encode(text, add_special_tokens=False)
    raise RequestError("The model's chat template rejects these messages.")


def prompt_ids(tokenizer: Any, request: Request, context: int) -> list[int]:
    """A request's prompt, refused unless it leaves room in the context for a reply."""
    ids = encode_chat(tokenizer, request.messages) if request.messages else list(request.token_ids)
    if not ids:
        raise RequestError("The prompt is empty.")
    if len(ids) >= context:
        raise ContextOverflow(f"The prompt has {len(ids)} tokens, and the model's context holds {context}.")
    if min(ids) < 0 or max(ids) >= len(tokenizer):
        raise RequestError("The prompt holds a token id that the model does not have.")
    return ids


class Describer:
    """Describes one reply's tokens, in order. A token's text can depend on the one before it."""

    def __init__(self, tokenizer: Any, request: Request) -> None:
        self._tokenizer, self._request = tokenizer, request
        self._decoder, self._before = DecodeStream(skip_special_tokens=False), list[int]()

    def __call__(self, token: int, logprobs: Mapping[int, float], states: Mapping[int, Values]) -> Token:
        """`logprobs` holds the token and the likeliest ones, and `states` the watched layers' output."""
        decode, before = self._tokenizer.decode, self._before
        ranked = sorted(logprobs, key=lambda each: -logprobs[each])[: self._request.logprobs]
        likeliest = [
            (decode([*before, each]).removeprefix(decode(before)), logprobs[each]) for each in ranked
        ]
        readout = {vector.name: vector.read(states[vector.layer]) for vector in self._request.readout}
        text = self._decoder.step(self._tokenizer.backend_tokenizer, token) or ""
        self._before = [token]
        return Token(token, text, logprobs.get(token), likeliest, readout)
