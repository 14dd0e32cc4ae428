"""A conversation in OpenAI's, Anthropic's, Gemini's or ShareGPT's shape, as plain messages."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ..debate.chat import Message
from .cells import parsed, prose

_ROLES = (
    dict.fromkeys(("system", "developer"), "system")
    | dict.fromkeys(("user", "human", "customer", "client", "prompter"), "user")
    | dict.fromkeys(
        ("assistant", "gpt", "chatgpt", "bing", "bard", "model", "ai", "bot", "agent"), "assistant"
    )
    | dict.fromkeys(("tool", "function", "observation", "function_response"), "tool")
    | {"function_call": "call"}
)
_SPEAKER = ("role", "from", "speaker", "sender", "author")
_CONTENT = ("content", "value", "text", "parts", "message")
TOOL_CALL, TOOL_RESULT = "Tool call: ", "Tool result: "
"""Agents lack a log's tools, so its use of them is shown as text."""


def is_conversation(value: Any) -> bool:
    first = value[0] if value and isinstance(value, list) else None
    return isinstance(first, dict) and _first(first, _SPEAKER) is not None


def read_messages(value: Any) -> list[Message]:
    """From a list of messages, or of pairs of a question and its reply. A bad one raises ValueError."""
    if not isinstance(value := parsed(value), list):
        raise ValueError(f"a conversation must be a list of messages, not {value!r:.60}.")
    return [message for item in value for message in _messages(item)]


def in_turns(messages: Iterable[Message]) -> list[Message]:
    """At most one system message, and then turns that alternate, as every chat template accepts."""
    prompts: list[str] = []
    turns: list[tuple[str, list[str]]] = []
    for message in messages:
        role, content = message["role"], message["content"]
        if role == "system":
            prompts.append(content)
        elif turns and turns[-1][0] == role:
            turns[-1][1].append(content)
        else:
            turns.append((role, [content]))
    if prompts:
        turns.insert(0, ("system", list(dict.fromkeys(prompts))))
    return [{"role": role, "content": "\n\n".join(parts)} for role, parts in turns]


def _messages(item: Any) -> Iterator[Message]:
    if isinstance(item, list) and len(item) == 2:
        yield from _messages({"role": "user", "content": item[0]})
        yield from _messages({"role": "assistant", "content": item[1]})
        return
    if isinstance(item, dict) and item and item.keys() <= _ROLES.keys():  # As in {"human": …, "bot": …}.
        for speaker, content in item.items():
            yield from _messages({"role": speaker, "content": content})
        return
    if not isinstance(item, dict) or (speaker := _first(item, _SPEAKER)) is None:
        raise ValueError(f"a message needs a role and a content, and one is {item!r:.60}.")
    if (role := _ROLES.get(str(speaker).strip().lower())) is None:
        raise ValueError(f"a message's role is {speaker!r:.40}, and not system, user, assistant or tool.")
    content = _first(item, _CONTENT)
    content = prose(content) if role == "tool" and isinstance(content, dict) else _text(content)
    if calls := item.get("tool_calls") or item.get("function_call"):
        content = "\n".join([content, *map(_call, calls if isinstance(calls, list) else [calls])]).strip()
    elif item.keys().isdisjoint(_CONTENT):
        raise ValueError(f"a message has no content, only {', '.join(map(repr, item)):.100}.")
    if role == "tool":
        yield {"role": "user", "content": TOOL_RESULT + content}
    elif role == "call":
        yield {"role": "assistant", "content": TOOL_CALL + content}
    elif content:
        yield {"role": role, "content": content}


def _first(item: dict[str, Any], keys: Iterable[str]) -> Any:
    """Parquet gives every message the keys of all the others, so one that is None is absent."""
    for key in keys:
        if (value := item.get(key)) is not None:
            return value
    return None


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content.strip()
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if not isinstance(content, dict):
        return "" if content is None else str(content)
    match content.get("type"):
        case "thinking" | "redacted_thinking" | "reasoning":
            return ""
        case "tool_use":
            return _call(content)
        case "tool_result":
            return TOOL_RESULT + _text(content.get("content"))
    if (text := _first(content, ("text", "parts", "refusal"))) is None:
        what = content.get("type") or ", ".join(content)
        raise ValueError(f"a message has a part that is not text ({what!s:.40}), and Moot reads only text.")
    return _text(text)


def _call(call: Any) -> str:
    function = (call.get("function") or call) if isinstance(call, dict) else None
    if not isinstance(function, dict):
        raise ValueError(f"a tool call must be an object, not {call!r:.60}.")
    arguments = _first(function, ("arguments", "input")) or ""
    spelt = (
        arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)
    )
    return f"{TOOL_CALL}{function.get('name')}({spelt})"
