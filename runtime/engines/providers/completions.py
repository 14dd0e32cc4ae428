"""Reading a completion, whole or in chunks: its text, its reasoning, how it ended and what it cost."""

from math import ceil
from typing import Any

from ....agents.debate.chat import Reply
from ....agents.reasoning import THOUGHTS, split_reasoning
from ..interface import Request
from .faults import Fault, FaultKind
from .tool_calls import CallingMessage

# Any other reason, such as `abort`, `error` or `insufficient_system_resource`, means that it broke off.
_FINISHED = {
    "stop",
    "eos",
    "eos_token",
    "end_turn",
    "stop_sequence",
    "complete",
    "tool_calls",
    "function_call",
}
_CUT = {"length", "model_length", "max_tokens", "model_context_window_exceeded", "repetition"}
_FILTERED = (
    "content_filter",
    "refusal",
    "safety",
    "recitation",
    "prohibited",
    "sensitive",
    "blocklist",
    "spii",
)
_THOUGHT_PARTS = ("thinking", "reasoning", "redacted_thinking")
_BYTES_PER_TOKEN = 3  # English has about four, so that an estimate errs high.
_TOKENS_PER_MESSAGE = 4


class CompletionReader:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._text, self._reasoning, self._refusal = list[str](), list[str](), list[str]()
        self._usage: dict[str, Any] = {}
        self._calling = CallingMessage()
        self.finish_reason: str | None = None

    def add(self, chunk: dict[str, Any]) -> str:
        """Take a whole response or one chunk of a stream, and return the content that it adds."""
        self._usage = chunk.get("usage") or self._usage
        choice, before = (chunk.get("choices") or [{}])[0], len(self._text)
        if error := chunk.get("error") or choice.get("error"):
            raise Fault.inside_success(error, self._reported_usage())
        message = choice.get("message") or choice.get("delta") or {}
        if self._request.tools:
            self._calling.add(message)
        fields = (
            _words(message.get(name)) for name in ("reasoning_content", "reasoning", "reasoning_details")
        )
        if reasoning := next(filter(None, fields), None):  # Servers that send several repeat themselves.
            self._reasoning.append(reasoning)
        self._refusal.append(message.get("refusal") or "")
        content = message.get("content") or choice.get("text") or ""
        for part in content if isinstance(content, list) else [content]:
            self._add_part(part)
        # Some servers give no reason for a whole message. In a stream, that means that it broke off.
        whole = "stop" if "message" in choice else None
        self.finish_reason = choice.get("finish_reason") or self.finish_reason or whole
        return "".join(self._text[before:])

    @property
    def closes_open_thought(self) -> bool:
        """Whether it ends a thought that the server's chat template must have begun."""
        content = "".join(self._text)
        reasoning, text = split_reasoning(content)
        if text == content or any(thought.opens in content for thought in THOUGHTS):
            return False
        return bool(reasoning) or any(thought.closes in content for thought in THOUGHTS)

    def reply(self) -> Reply:
        """The reasoning is empty, and not None, where the server says that it hid some."""
        finish_reason, content = self._ending(), _storable(self._text)
        inline, text = split_reasoning(content) if self._request.messages else ("", content)
        reasoning = _storable(self._reasoning).strip()
        calls, verbatim = self._calling.finished() if finish_reason == "stop" else ((), None)
        called = "".join(call.name + call.arguments for call in calls)
        estimate = self._estimated_usage(reasoning + content + called, finish_reason)
        prompt_tokens, completion_tokens = self._reported_usage() or (0, 0)
        if inline not in reasoning:
            reasoning = f"{reasoning}\n\n{inline}".strip()
        hidden = (
            self._reasoning_tokens() or completion_tokens > (self._usage.get("completion_tokens") or 0) > 0
        )
        return Reply(
            text,
            finish_reason,
            prompt_tokens or estimate[0],
            completion_tokens or estimate[1],
            reasoning if reasoning or hidden else None,
            calls,
            verbatim,
        )

    def _add_part(self, part: str | dict[str, Any]) -> None:
        if isinstance(part, str):
            self._text.append(part)
        elif part.get("type") in _THOUGHT_PARTS or part.get("thought"):
            self._reasoning.append(_words(part))
        elif part.get("type") == "refusal":
            self._refusal.append(part["refusal"])
        else:
            self._text.append(part.get("text") or "")

    def _ending(self) -> str:
        reason, refusal = (self.finish_reason or "").lower(), "".join(self._refusal)
        if refusal or reason.startswith(_FILTERED):
            raise Fault(FaultKind.FLAGGED, "refused the prompt", refusal or reason, self._reported_usage())
        if reason not in _FINISHED | _CUT:
            raise Fault(FaultKind.PASSING, "broke off its reply", reason, self._reported_usage())
        return "length" if reason in _CUT else "stop"

    def _reported_usage(self) -> tuple[int, int] | None:
        """Gemini counts thinking only in the total, and some servers only in the details."""
        names = "prompt_tokens", "completion_tokens", "total_tokens"
        prompt, completion, total = (int(self._usage.get(name) or 0) for name in names)
        if self._reasoning_tokens() > completion:
            completion += self._reasoning_tokens()
        return (prompt, max(completion, total - prompt)) if prompt or completion else None

    def _reasoning_tokens(self) -> int:
        details = self._usage.get("completion_tokens_details") or self._usage
        return int(details.get("reasoning_tokens") or 0)

    def _estimated_usage(self, written: str, finish_reason: str) -> tuple[int, int]:
        request = self._request
        prompt = sum(_tokens_in(text) + _TOKENS_PER_MESSAGE for text in request.texts)
        completion = request.max_tokens if finish_reason == "length" else _tokens_in(written)
        return prompt or len(request.token_ids), min(completion, request.max_tokens)


def _words(value: Any) -> str:
    """The text of reasoning that may be nested in parts."""
    if isinstance(value, list):
        return "".join(map(_words, value))
    if isinstance(value, dict):
        names = "text", "thinking", "reasoning", "summary", "content"
        return _words(next(filter(None, map(value.get, names)), None))
    return value if isinstance(value, str) else ""


def _storable(pieces: list[str]) -> str:
    """JSON can carry half of a surrogate pair, which no file can hold."""
    return "".join(pieces).encode(errors="replace").decode()


def _tokens_in(text: str) -> int:
    return ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)
