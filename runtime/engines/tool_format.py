"""How an embedded model writes a tool call: its chat template shows it, and a response template reads it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os.path import commonprefix
from types import SimpleNamespace
from typing import Any, Self

from ...agents.debate.chat import Message, Reply, ToolCall, ToolSchema, user
from ...agents.errors import InputError, RequestError
from ...agents.reasoning import split_reasoning
from .interface import Request, call_id
from .tokens import encode_chat

_SAMPLE = ToolCall("sample123", "find_town", '{"region": "far north", "size": 3}')
_SAMPLE_DESCRIPTION, _SAMPLE_RESULT = "Finds a town of some size.", "The town is Umea."
_SAMPLE_TOOL: ToolSchema = {
    "type": "function",
    "function": {
        "name": _SAMPLE.name,
        "description": _SAMPLE_DESCRIPTION,
        "parameters": {
            "type": "object",
            "properties": {"region": {"type": "string"}, "size": {"type": "integer"}},
            "required": ["region", "size"],
        },
    },
}
_NAMED_CALLS = {
    "repeats": True,
    "content": "json",
    "transform": {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}},
}
_MISTRAL_TEXT = {"close": "</s>", "content": "text"}
_MISTRAL_ANCHOR = {"start_anchor": ["[/INST]", "[/TOOL_RESULTS]"]}
# TRL has none for Mistral's two formats, and reads gpt-oss's calls only as its template spells them.
_BEYOND_TRL = (
    {
        **_MISTRAL_ANCHOR,
        "fields": {
            "content": _MISTRAL_TEXT,
            "tool_calls": {
                "open_pattern": r"\[TOOL_CALLS\](?P<name>[\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]",
                "close_pattern": r"(?=\[TOOL_CALLS\])|</s>",
                **_NAMED_CALLS,
            },
        },
    },
    {
        **_MISTRAL_ANCHOR,
        "fields": {
            "content": _MISTRAL_TEXT,
            "tool_calls": {"open": "[TOOL_CALLS]", "close": "</s>", "content": "json"},
        },
    },
    {
        "start_anchor": "<|start|>assistant",
        "fields": {
            "tool_calls": {
                "open_pattern": r"to=functions\.(?P<name>[\w-]+)(?:<\|c\w+\|>|[ a-z]){0,40}<\|message\|>",
                "close": "<|call|>",
                **_NAMED_CALLS,
            },
        },
    },
)
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What a parser raises on a call that is broken."""


@dataclass(frozen=True)
class ToolFormat:
    tokenizer: Any
    response_template: Mapping[str, Any]
    arguments_as_text: bool
    """Whether the chat template wants a call's arguments as JSON, and not as a dictionary."""

    @classmethod
    def of(cls, tokenizer: Any, model: str) -> Self:
        """The first that reads a sample call back as the chat template writes it, so fine-tunes work too."""
        samples = {as_text: _sample(tokenizer, as_text) for as_text in (False, True)}
        if not any(samples.values()):
            raise InputError(
                f"The chat template of '{model}' has no place for tools: choose a model that calls tools, or "
                "give its agents only the python tool."
            )
        for template in _response_templates(tokenizer):
            for as_text, sample in samples.items():
                format = cls(tokenizer, template, as_text)
                with suppress(*_UNREADABLE):
                    if sample and _are_the_sample(format.parse(*sample, [_SAMPLE_TOOL])[1]):
                        return format
        raise InputError(
            f"Moot has no parser for the tool calls of '{model}': add a response_template to its tokenizer, "
            "or serve it behind model.url."
        )

    def with_calls(self, reply: Reply, request: Request, tokens: Sequence[int]) -> Reply:
        """The reply with any calls taken out of its text. A broken one shows only in `finish_reason`."""
        prompt, written = self.tokenizer.decode(request.token_ids), self.tokenizer.decode(tokens)
        try:
            text, calls = self.parse(prompt, written, request.tools)
        except _UNREADABLE:
            return replace(reply, finish_reason="tool_calls")
        if not calls:
            return reply
        text = split_reasoning(text).text.strip()
        message = _calling(text, calls, self.arguments_as_text)
        thought = {"reasoning_content": reply.reasoning} if reply.reasoning else {}
        return replace(reply, text=text, tool_calls=calls, verbatim=message | thought)

    def parse(
        self, prompt: str, written: str, tools: Sequence[ToolSchema]
    ) -> tuple[str, tuple[ToolCall, ...]]:
        """Only what is new: Gemma goes on in the same message after a result, so its prompt has calls."""
        parser = self.tokenizer.get_response_parser(self.response_template, prefix=prompt, tools=tools)
        text, calls = "", list[ToolCall]()
        for event in (*parser.feed(written), *parser.finalize()[1]):
            if event["field"] == "content":
                text += event.get("text", "")
            elif event["field"] == "tool_calls" and (value := event.get("value")):
                for call in value if isinstance(value, list) else [value]:
                    function = call.get("function", call)
                    arguments = json.dumps(dict(function.get("arguments") or {}), ensure_ascii=False)
                    calls.append(
                        ToolCall.of(call_id(len(prompt), len(calls)), str(function["name"]), arguments)
                    )
        return text, tuple(calls)


def _calling(text: str, calls: Sequence[ToolCall], as_text: bool) -> dict[str, Any]:
    def shown(call: ToolCall) -> dict[str, Any]:
        arguments = call.arguments if as_text else json.loads(call.arguments)
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}

    return {"role": "assistant", "content": text, "tool_calls": list(map(shown, calls))}


def _sample(tokenizer: Any, as_text: bool) -> tuple[str, str] | None:
    """A prompt and the call that follows it, if the template shows the tools, a call and its result."""
    asked, request = [user("Find a town.")], Request(tools=[_SAMPLE_TOOL])
    call: Message = {"role": "assistant", "content": "", "verbatim": _calling("", [_SAMPLE], as_text)}
    result: Message = {
        "role": "tool",
        "content": _SAMPLE_RESULT,
        "tool_call_id": _SAMPLE.id,
        "name": _SAMPLE.name,
    }
    try:
        prompt, whole = (
            tokenizer.decode(encode_chat(tokenizer, each, request))
            for each in (asked, [*asked, call, result])
        )
    except RequestError:
        return None
    if _SAMPLE_DESCRIPTION not in prompt or _SAMPLE_RESULT not in whole:
        return None
    shared = commonprefix([prompt, whole])  # noqa: RUF071
    return shared, whole[len(shared) : whole.index(_SAMPLE_RESULT)]


def _are_the_sample(calls: Sequence[ToolCall]) -> bool:
    return [(c.name, json.loads(c.arguments)) for c in calls] == [
        (_SAMPLE.name, json.loads(_SAMPLE.arguments))
    ]


def _response_templates(tokenizer: Any) -> Iterator[Mapping[str, Any]]:
    """The model's own first. Of TRL's, the one that it keeps for this model goes before other families'."""
    if own := getattr(tokenizer, "response_template", None):
        yield own
    yield from _BEYOND_TRL
    from trl import chat_template_utils  # It takes seconds to import.

    stand_in: Any = SimpleNamespace(chat_template=tokenizer.chat_template, response_template=None)
    with suppress(ValueError):
        chat_template_utils.add_response_schema(stand_in)
    if stand_in.response_template:
        yield stand_in.response_template
    yield from (
        each for each in vars(chat_template_utils).values() if isinstance(each, dict) and "fields" in each
    )
