"""Each provider's words for the settings that OpenAI's protocol leaves open."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

Provider = Literal["openai", "azure", "anthropic", "gemini", "openrouter", "deepseek", "mistral", "generic"]
Wordings = list[dict[str, Any]]
"""Ways to put one setting in a request's body, to be tried in order. An empty one leaves the setting out."""

_SMALLEST_THINKING_BUDGET = 1024


def _by_effort(on: bool, max_tokens: int) -> Wordings:
    return [{"reasoning_effort": "medium" if on else "none"}]


def _by_template(on: bool, max_tokens: int) -> Wordings:
    """vLLM, SGLang and llama.cpp hand the switch to the chat template. Ollama reads only the effort."""
    template = {"chat_template_kwargs": {"enable_thinking": on, "thinking": on}}
    (effort,) = _by_effort(on, max_tokens)
    return [template, effort] if on else [template | effort, template, effort]


def _by_budget(on: bool, max_tokens: int) -> Wordings:
    """Older Claude models need a budget, and newer ones refuse it."""
    if not on:
        return [{"thinking": {"type": "disabled"}}]
    budget = max(_SMALLEST_THINKING_BUDGET, max_tokens * 3 // 4)
    return [{"thinking": {"type": "enabled", "budget_tokens": budget}}, {"thinking": {"type": "adaptive"}}]


def _effort_in_template(effort: str) -> Wordings:
    plain = {"reasoning_effort": effort}
    return [plain | {"chat_template_kwargs": plain}, plain]


@dataclass(frozen=True)
class Dialect:
    hosts: tuple[str, ...] = ()
    """The domains that are known to speak it."""
    thinking: Callable[[bool, int], Wordings] = _by_effort
    """From whether to think, and the token limit."""
    reasoning_effort: Callable[[str], Wordings] = lambda effort: [{"reasoning_effort": effort}]
    limit_names: tuple[str, ...] = ("max_tokens", "max_completion_tokens")
    key_header: str | None = None
    """A header that gets the key, beside `Authorization`."""
    has_samplers: bool = False
    """Whether the server may apply samplers such as `top_k` unless it is told not to."""
    ignores: tuple[str, ...] = ()
    """Settings that it takes without complaint, and without effect."""


DIALECTS: dict[Provider, Dialect] = {
    "openai": Dialect(("api.openai.com",), limit_names=("max_completion_tokens", "max_tokens")),
    "azure": Dialect(
        ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"), key_header="api-key"
    ),
    "anthropic": Dialect(
        ("api.anthropic.com",),
        _by_budget,
        ignores=("presence_penalty", "frequency_penalty", "reasoning_effort", "template_arguments"),
    ),
    "gemini": Dialect(("generativelanguage.googleapis.com",)),
    "openrouter": Dialect(
        ("openrouter.ai",),
        lambda on, _: [{"reasoning": {"enabled": on}}],
        lambda effort: [{"reasoning": {"effort": effort}}],
    ),
    "deepseek": Dialect(
        ("api.deepseek.com",), lambda on, _: [{"thinking": {"type": "enabled" if on else "disabled"}}]
    ),
    "mistral": Dialect(("mistral.ai",), lambda on, _: [{"reasoning_effort": "high" if on else "none"}]),
    "generic": Dialect((), _by_template, _effort_in_template, has_samplers=True),
}


def provider_at(url: str) -> Provider:
    host = f".{urlsplit(url).hostname}"
    for provider, dialect in DIALECTS.items():
        if any(host.endswith(f".{domain}") for domain in dialect.hosts):
            return provider
    return "generic"
