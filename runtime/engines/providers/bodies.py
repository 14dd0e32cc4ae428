"""A request's JSON body, and another wording of it when a server rejects some part."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ....agents.debate.chat import without_system_role
from ...config import ModelSettings
from ..interface import Request
from .dialects import Dialect, Wordings
from .faults import Fault, FaultKind

Rejections = Counter[str]
"""For each setting, how many of its wordings a server has rejected."""

# vLLM and SGLang take their defaults from the model's files, and llama.cpp has its own.
_SAMPLERS_OFF = {
    "top_k": -1,
    "min_p": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}
# Chat templates and grammars fail inside the server, so these count whatever the status.
_COMPLAINTS = {
    "messages": re.compile(r"system (role|message|prompt)|roles? must alternate|role.*'system'", re.I),
    "json_schema": re.compile("response_format|json_schema|structured output", re.I),
}
_BAD_CALL = re.compile("tool call validation failed|failed_generation", re.I)
"""Some servers answer one reply's broken call with an error that names the tools."""
_ABOUT_A_FIELD = re.compile(r"param|argument|field|propert|valid|support|bad request|malformed|^$", re.I)


class RequestBody:
    def __init__(
        self, request: Request, model: ModelSettings, dialect: Dialect, stream: bool, rejections: Rejections
    ) -> None:
        self._model = model
        self._left = {
            name: wordings[min(rejections[name], len(wordings) - 1) :]
            for name, wordings in _wordings(request, model, dialect, stream).items()
        }

    def json(self) -> dict[str, Any]:
        return _merged([{"model": self._model.name}, *(wordings[0] for wordings in self._left.values())])

    def to_reword(self, fault: Fault) -> str | None:
        """A setting that the server objects to, and that can be put another way or left out."""
        others = (name for name in self.named_in(fault) if len(self._left[name]) > 1)
        if name := next(others, None):
            return name
        # Fields that only some servers know are the likeliest cause of a complaint that names none.
        vague = fault.kind is FaultKind.REQUEST and not self.named_in(fault)
        suspect = _ABOUT_A_FIELD.search(fault.words)
        return "samplers_off" if vague and suspect and len(self._left.get("samplers_off", ())) > 1 else None

    def named_in(self, fault: Fault) -> list[str]:
        def is_named(name: str, fields: Mapping[str, Any]) -> bool:
            if name in _COMPLAINTS:
                return bool(fault.status and _COMPLAINTS[name].search(fault.words))
            words = "|".join(re.escape(each).replace("_", "[_ -]?") for each in (name, *fields))
            pattern = rf"(?<![a-z_])({words})(?![a-z])"
            return fault.kind is FaultKind.REQUEST and bool(re.search(pattern, fault.words, re.I))

        return [name for name, (fields, *_) in self._left.items() if fields and is_named(name, fields)]

    def binding_in(self, fault: Fault) -> list[str]:
        """The settings that the server objects to and that the user chose."""
        if _BAD_CALL.search(fault.words):
            return []
        return [name for name in self.named_in(fault) if name not in _COMPLAINTS]


def _wordings(request: Request, model: ModelSettings, dialect: Dialect, stream: bool) -> dict[str, Wordings]:
    """By setting. When a complaint names several, the earlier gives way, and in the body the later wins."""
    found: dict[str, Wordings] = {}
    if dialect.has_samplers:
        found["samplers_off"] = [
            {k: v for k, v in _SAMPLERS_OFF.items() if not getattr(request, k, None)},
            {},
        ]
    for name in ("top_p", "temperature", "top_k", "presence_penalty", "frequency_penalty", "stop"):
        if (value := getattr(request, name)) or name == "temperature":
            optional = name in request.defaults or (name, value) == ("top_p", 1)
            found[name] = [{name: value}, {}] if optional else [{name: value}]
    if request.seed is not None:
        found["seed"] = [{"seed": request.seed}, {"random_seed": request.seed}]
    found["max_tokens"] = [{name: request.max_tokens} for name in dialect.limit_names]
    if stream:
        found["stream"] = [{"stream": True, "stream_options": {"include_usage": True}}, {"stream": True}]
    if request.json_schema:
        schema = {"name": "reply", "schema": request.json_schema, "strict": True}
        found["json_schema"] = [{"response_format": {"type": "json_schema", "json_schema": schema}}, {}]
    if request.tools:
        found["tools"] = [{"tools": list(request.tools), "tool_choice": "auto"}]
    if request.thinking is not None:
        found["thinking"] = dialect.thinking(request.thinking, request.max_tokens)
    if request.reasoning_effort and request.thinking is not False:
        found["reasoning_effort"] = dialect.reasoning_effort(request.reasoning_effort)
    if request.template_arguments:
        found["template_arguments"] = [{"chat_template_kwargs": dict(request.template_arguments)}]
    if request.messages:
        found["messages"] = [
            {"messages": [message.get("verbatim", message) for message in messages]}
            for messages in (request.messages, without_system_role(request.messages))
        ]
    else:
        found["messages"] = [{"prompt": list(request.token_ids)}]
    if model.extra_body:
        found["extra_body"] = [model.extra_body]
    return found


def _merged(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    for part in parts:
        for name, value in part.items():
            both_tables = isinstance(value, dict) and isinstance(whole.get(name), dict)
            whole[name] = whole[name] | value if both_tables else value
    return whole
