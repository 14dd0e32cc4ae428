"""The engine for any server that speaks OpenAI's protocol."""

import asyncio
import json
import random
import re
import time
from functools import cache
from itertools import count
from typing import Any

import httpx2
import openai

from ...agents.debate.chat import Reply, without_system_role
from ...agents.errors import InputError, MootError, RequestError
from ..config import ModelSettings
from .interface import OnText, Request, Unreachable
from .throttle import Throttle

_ATTEMPTS = 5
# What a server's complaint says, for each thing that Moot can ask for in another way.
_QUIRKS = {
    "no_system_role": re.compile(r"system (role|message|prompt)|roles? must alternate|role.*'system'", re.I),
    "max_completion_tokens": re.compile("use .?max_completion_tokens", re.I),
    "no_schema": re.compile("response_format|json_schema", re.I),
}
_UNKNOWN_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|model.*(not exist|not found)", re.I)
_certificates = cache(httpx2.create_ssl_context)  # Loading them takes longer than a quick debate.


class OpenAIEngine:
    def __init__(self, model: ModelSettings, url: str, api_key: str | None) -> None:
        self.model, self.url, self._key = model, url, (api_key or "").strip()
        self.throttle = Throttle(model.slots("openai"), model.requests_per_minute)
        self._quirks: set[str] = set()
        # Retries are made here, not by the client, so that each one waits its turn at the throttle.
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=httpx2.Timeout(model.timeout, connect=10),
            http_client=openai.DefaultAioHttpClient(verify=_certificates()),
        )

    async def generate(self, request: Request, on_text: OnText | None = None) -> Reply:
        if request.steering:
            raise RequestError("A model behind a URL cannot be steered: load it with vLLM or transformers.")
        failures, started = 0, time.monotonic()
        for attempt in count():
            async with self.throttle.slot():
                quirks, sent_at = set(self._quirks), time.monotonic()
                try:
                    reply = await self._send(request, on_text)
                except (openai.APIError, httpx2.TransportError) as error:
                    if self._adapt(error, quirks):
                        continue
                    self._refuse_if_final(error)
                    limited = isinstance(error, openai.RateLimitError)
                    if not limited:
                        failures += 1
                    if failures == _ATTEMPTS or (limited and sent_at - started > self.model.timeout):
                        raise self._given_up(error) from None
                    self.throttle.pushed_back(sent_at, min(_retry_after(error), self.model.timeout))
                else:
                    self.throttle.succeeded()
                    return reply
            await asyncio.sleep(min(30, 0.4 * 2 ** min(attempt, 7)) * random.uniform(0.5, 1))
        raise AssertionError

    async def close(self) -> None:
        await self._client.close()

    def _body(self, request: Request) -> dict[str, Any]:
        limit = "max_completion_tokens" if "max_completion_tokens" in self._quirks else "max_tokens"
        body: dict[str, Any] = {"model": self.model.name, "temperature": request.temperature}
        body[limit] = request.max_tokens
        if not request.messages:
            body["prompt"] = list(request.token_ids)
        elif "no_system_role" in self._quirks:
            body["messages"] = without_system_role(request.messages)
        else:
            body["messages"] = request.messages
        if request.top_p < 1:
            body["top_p"] = request.top_p
        if request.stop:
            body["stop"] = request.stop
        if request.seed is not None:
            body["seed"] = request.seed
        if request.json_schema and "no_schema" not in self._quirks:
            schema = {"name": "reply", "schema": request.json_schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    async def _send(self, request: Request, on_text: OnText | None) -> Reply:
        # Plain JSON in and out: the client's typed methods cost more than the rest of a turn.
        path, body = "/chat/completions" if request.messages else "/completions", self._body(request)
        try:
            if on_text is None:
                content = json.dumps(body).encode()
                response = await self._client.post(path, cast_to=httpx2.Response, content=content)
                return _reply([response.json()])
            body |= {"stream": True, "stream_options": {"include_usage": True}}
            chunks = []
            async with await self._client.post(
                path, cast_to=object, body=body, stream=True, stream_cls=openai.AsyncStream[Any]
            ) as stream:
                async for chunk in stream:
                    chunks.append(chunk)
                    on_text("".join(map(_text, chunk["choices"])))
            return _reply(chunks)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise MootError(f"{self.url} did not answer with an OpenAI-style completion.") from None

    def _adapt(self, error: Exception, sent_with: set[str]) -> bool:
        """Whether the complaint is one that asking in another way will meet."""
        if not isinstance(error, openai.APIStatusError):
            return False
        found = {name for name, pattern in _QUIRKS.items() if pattern.search(error.message)} - sent_with
        self._quirks |= found
        return bool(found)

    def _refuse_if_final(self, error: Exception) -> None:
        if not isinstance(error, openai.APIStatusError):
            return
        status, said = error.status_code, self._describe(error)
        if status in (401, 403):
            if variable := self.model.key_variable(self.url):
                raise InputError(f"The API key was refused, so check {variable}. {said}") from None
            raise InputError(
                "No API key is sent to this URL: name its variable in api_key_env, beside the url, or give "
                f"--trust if the recipe is a stored one. {said}"
            ) from None
        if status in (404, 405) or _UNKNOWN_MODEL.search(error.message):
            raise InputError(
                f"The model '{self.model.name}' was not found, so check its name and that the URL is the "
                f"base one, which usually ends in /v1. {said}"
            ) from None
        if status == 402 or error.code == "insufficient_quota":
            raise InputError(f"The account has no credit left. {said}") from None
        if status < 500 and status not in (408, 409, 429):
            raise RequestError(said) from None

    def _given_up(self, error: Exception) -> MootError:
        if isinstance(error, openai.APIStatusError):
            return MootError(self._describe(error))
        silence = Unreachable(self._describe(error))
        silence.url = self.url
        return silence

    def _describe(self, error: Exception) -> str:
        """One line about an error. Servers echo keys, so this is the only way that their words get out."""
        if isinstance(error, openai.APIStatusError):
            words = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            text = f"answered {error.status_code}: {words}"
        else:
            text = f"did not answer: {error}"
        text = text.replace(self._key, "[key]") if self._key else text
        return f"{self.url} {' '.join(text.split())[:300]}"


def _retry_after(error: Exception) -> float:
    try:
        return float(error.response.headers["retry-after"]) if isinstance(error, openai.APIStatusError) else 0
    except (KeyError, ValueError):
        return 0


def _text(choice: dict[str, Any]) -> str:
    """The visible text. Reasoning that a server sends in a field of its own is no part of a reply."""
    return (choice.get("message") or choice.get("delta") or {}).get("content") or choice.get("text") or ""


def _reply(chunks: list[dict[str, Any]]) -> Reply:
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    usage = chunks[-1].get("usage") or {}
    return Reply(
        # JSON can carry half of a surrogate pair, which no file can hold.
        "".join(map(_text, choices)).encode(errors="replace").decode(),
        "length" if choices[-1].get("finish_reason") in ("length", "content_filter") else "stop",
        usage.get("prompt_tokens") or 0,
        usage.get("completion_tokens") or 0,
    )
