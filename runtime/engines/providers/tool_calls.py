"""A message that calls tools, put together from a stream's pieces as its server wants it back."""

import json
from typing import Any

from ....agents.debate.chat import ToolCall
from ..interface import call_id

# DeepSeek and Kimi need their reasoning back, and OpenRouter, Gemini and LiteLLM their signatures.
_SENT_BACK = (
    "content",
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "thinking_blocks",
    "extra_content",
    "provider_specific_fields",
)
_IN_PIECES = {"content", "reasoning_content", "reasoning", "text", "summary", "thinking", "arguments"}


class CallingMessage:
    def __init__(self) -> None:
        self._message: dict[str, Any] = {}
        self._calls: list[dict[str, Any]] = []

    def add(self, delta: dict[str, Any]) -> None:
        """Take a whole message, or one piece of it."""
        _extend(self._message, {name: delta.get(name) for name in _SENT_BACK})
        earlier = list(self._calls)
        for piece in delta.get("tool_calls") or ():
            if (call := next((c for c in reversed(earlier) if _continues(c, piece)), None)) is None:
                self._calls.append(call := {})
                earlier += [call] if "index" in piece else []
            _extend(call, piece)

    def finished(self) -> tuple[tuple[ToolCall, ...], dict[str, Any] | None]:
        """The calls, and the message to send back, if there are any."""
        calls, sent_back = list[ToolCall](), list[dict[str, Any]]()
        for place, raw in enumerate(self._calls):
            function = raw.get("function", {})
            name, given = str(function.get("name", "")), function.get("arguments") or "{}"
            arguments = given if isinstance(given, str) else json.dumps(given)
            calls.append(
                call := ToolCall.of(raw.get("id") or call_id(name, arguments, place), name, arguments)
            )
            # Servers refuse a conversation that holds broken arguments, even their own model's.
            function = {"name": name, "arguments": arguments if _is_object(arguments) else "{}"}
            kept = {key: value for key, value in raw.items() if key != "index"}
            sent_back.append(kept | {"id": call.id, "type": "function", "function": function})
        message = {"role": "assistant", "content": None, **self._message, "tool_calls": sent_back}
        if message["content"] == "":  # Anthropic refuses an empty text.
            message["content"] = None
        return tuple(calls), message if calls else None


def _continues(call: dict[str, Any], piece: dict[str, Any]) -> bool:
    """Gemini sends each call whole, all with one index or with none, and sometimes with no id."""
    if piece.get("index") != call.get("index"):
        return False
    if piece.get("id") and call.get("id"):
        return piece["id"] == call["id"]
    return not ((piece.get("function") or {}).get("name") and call.get("function", {}).get("name"))


def _extend(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for name, value in piece.items():
        known = whole.get(name)
        if isinstance(value, dict):
            whole[name] = known if isinstance(known, dict) else {}
            _extend(whole[name], value)
        elif isinstance(value, list) or (isinstance(known, list) and value):
            whole[name] = _joined(_parts(known), _parts(value))
        elif name in _IN_PIECES and isinstance(known, str) and isinstance(value, str):
            whole[name] += value
        elif value or (value is not None and known is None):
            whole[name] = value


def _parts(value: Any) -> list[Any]:
    """Mistral streams its thinking as parts, and the text after it as plain strings."""
    return value if isinstance(value, list) else [{"type": "text", "text": value}] if value else []


def _joined(parts: list[Any], more: list[Any]) -> list[Any]:
    """A signature closes a part, and encrypted reasoning always comes whole."""
    match parts[-1:], more:
        case [dict() as last], [dict() as first, *rest] if not (last.get("signature") or last.get("data")):
            if all(last.get(key) == first.get(key) for key in ("type", "index")):
                _extend(last, first)
                return [*parts, *rest]
    return [*parts, *more]


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False
