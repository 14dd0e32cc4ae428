"""Between text and token ids, the same way for every embedded engine and for training."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from inspect import signature
from typing import Any, NamedTuple

from jinja2 import TemplateError
from tokenizers.decoders import DecodeStream

from ...agents.debate.chat import Message, without_system_role
from ...agents.errors import ContextOverflow, RequestError, first_line
from ...agents.reasoning import skip_thought
from ..steering.vectors import Values
from .interface import Request, Token

_DEFAULTS = Request()
_EFFORT_CAN_BE_NONE = re.compile(r"""reasoning_effort not in [\[(][^\])]*['"]none['"]""")


@lru_cache(maxsize=16)
def _special_pattern(tokenizer: Any, size: int) -> re.Pattern[str]:
    def marks_a_turn(token: str) -> bool:  # DeepSeek does not call its own special.
        return token.startswith(("<|", "<｜")) and token in template_of(tokenizer)

    added = [token for token in tokenizer.added_tokens_decoder.values() if len(token.content) > 1]
    special = [token.content for token in added if token.special or marks_a_turn(token.content)]
    return re.compile("|".join(map(re.escape, special)) or "(?!)")


def as_text(tokenizer: Any, text: str) -> str:
    """Break up the tokenizer's special tokens, so that nobody's text can end a turn or forge a tag."""
    return _special_pattern(tokenizer, len(tokenizer)).sub(
        lambda found: f"{found[0][0]} {found[0][1:]}", text
    )


def template_of(tokenizer: Any) -> str:
    """The chat template, which a tokenizer may keep among others for tools and documents."""
    templates = tokenizer.chat_template or ""
    return templates.get("default", "") if isinstance(templates, dict) else templates


def encode_chat(tokenizer: Any, messages: Sequence[Message], request: Request = _DEFAULTS) -> list[int]:
    """The prompt that asks for the assistant's next turn, with a request's settings for thinking."""
    if not template_of(tokenizer):
        raise RequestError("The model has no chat template: choose an instruction-tuned model.")
    messages = _all_as_text(tokenizer, list(messages))
    variables = _template_variables(tokenizer, request)
    text = _rendered(tokenizer, messages, variables)
    if variables.get("enable_thinking") is False:  # Many templates have no switch.
        text += skip_thought(text)
    return tokenizer.encode(text, add_special_tokens=False)


def _template_variables(tokenizer: Any, request: Request) -> dict[str, Any]:
    thinking, effort = request.thinking, request.reasoning_effort
    if effort == "none":
        thinking, effort = False, None
    if thinking is not None and effort is None and _EFFORT_CAN_BE_NONE.search(template_of(tokenizer)):
        effort = "high" if thinking else "none"  # Mistral's only switch.
    named = {"enable_thinking": thinking, "thinking": thinking, "reasoning_effort": effort}
    named |= {"reasoning_strength": effort, "tools": request.tools or None}
    # The others would change how transformers renders, and one of them would replace the template.
    reserved = {"messages", *signature(tokenizer.apply_chat_template).parameters} - {"tools", "documents"}
    if clash := min(reserved & request.template_arguments.keys(), default=None):
        raise RequestError(f"'{clash}' cannot be a template argument.")
    given = {name: _all_as_text(tokenizer, value) for name, value in request.template_arguments.items()}
    return {
        name: _all_as_text(tokenizer, value) for name, value in named.items() if value is not None
    } | given


def _all_as_text(tokenizer: Any, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_all_as_text(tokenizer, key): _all_as_text(tokenizer, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_all_as_text(tokenizer, each) for each in value]
    return as_text(tokenizer, value) if isinstance(value, str) else value


def _rendered(tokenizer: Any, messages: Sequence[Message], variables: dict[str, Any]) -> str:
    """Some templates refuse a system message, or text that is not in parts. Others silently drop them."""
    folded = without_system_role(messages)
    in_parts = [{**m, "content": [{"type": "text", "text": m["content"]}]} for m in folded]
    asked = [m["content"].strip() for m in messages if m["role"] == "user"][-1:]
    needed = [m["content"].strip() for m in messages if m["role"] == "system"] + asked
    texts, errors = list[str](), list[Exception]()
    for attempt in (messages, folded, in_parts):
        try:
            sent = [message.get("verbatim", message) for message in attempt]
            text = tokenizer.apply_chat_template(
                sent, tokenize=False, add_generation_prompt=True, **variables
            )
        except (TemplateError, TypeError, ValueError) as error:
            errors.append(error)
            continue
        if all(content in text for content in needed):
            return text
        texts.append(text)
    if not texts:
        raise RequestError(f"The model's chat template rejects this request: {first_line(errors[0])}.")
    return texts[0]  # It edits what it is given, as those that read /no_think do.


def prompt_ids(tokenizer: Any, request: Request, context: int) -> list[int]:
    """A request's prompt, refused unless it leaves room in the context for a reply."""
    ids = encode_chat(tokenizer, request.messages, request) if request.messages else list(request.token_ids)
    if not ids:
        raise RequestError("The prompt is empty.")
    if len(ids) >= context:
        raise ContextOverflow(f"The prompt has {len(ids)} tokens, and the model's context holds {context}.")
    if min(ids) < 0 or max(ids) >= len(tokenizer):
        raise RequestError("The prompt holds a token id that the model does not have.")
    return ids


class Detokenizer:
    """Gives each token's text, which can depend on the tokens before it."""

    def __init__(self, tokenizer: Any, after: int | None = None) -> None:
        """A reply that continues a text, `after` its last token, keeps the space that it starts with."""
        self._tokenizer, self._stream = tokenizer.backend_tokenizer, DecodeStream(skip_special_tokens=False)
        if after is not None and not self(after):
            self._stream = DecodeStream(skip_special_tokens=False)

    def __call__(self, token: int) -> str:
        try:
            return self._stream.step(self._tokenizer, token) or ""
        except Exception:  # tokenizers raises a bare one when a stray byte changes the text before it.
            self._stream = DecodeStream(skip_special_tokens=False)
            return self._stream.step(self._tokenizer, token) or ""


class Drawn(NamedTuple):
    """A token as it comes from a model."""

    id: int
    logprobs: Mapping[int, float]
    """Its own and the likeliest tokens', if the request wants them."""
    states: Mapping[int, Values]
    """The output of the layers that the request watches."""
    is_end: bool = False


class Describer:
    """Describes one reply's tokens, in order. A token's text can depend on the one before it."""

    def __init__(self, tokenizer: Any, request: Request) -> None:
        self._tokenizer, self._request, self._before = tokenizer, request, list[int]()

    def __call__(self, token: Drawn, text: str) -> Token:
        decode, before, logprobs = self._tokenizer.decode, self._before, token.logprobs
        ranked = sorted(logprobs, key=lambda each: -logprobs[each])[: self._request.logprobs]
        likeliest = [
            (decode([*before, each]).removeprefix(decode(before)), logprobs[each]) for each in ranked
        ]
        readout = {vector.name: vector.read(token.states[vector.layer]) for vector in self._request.readout}
        self._before = [token.id]
        return Token(token.id, text, logprobs.get(token.id), likeliest, readout)
