"""The endpoint's routes, key and limits, as an ASGI app over any engine. It knows nothing of Ray."""

import hashlib
import hmac
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse
from starlette.routing import Route

from ..agents.errors import suggest
from ..runtime.engine import Engine, Request
from ..runtime.steering import Steering, Vector
from .serve_protocol import ApiError, Body, ChatBody, CompletionBody
from .serve_replies import Completion
from .serve_settings import ServeSettings


def key_digest(key: str) -> bytes:
    """Replicas get only this, because Ray stores a deployment's arguments."""
    return hashlib.sha256(key.encode()).digest()


@dataclass
class Endpoint:
    name: str
    engine: Engine
    tokenizer: Any
    vectors: Mapping[str, Vector]
    settings: ServeSettings
    key: bytes | None = None
    """The `key_digest` of the API key, if clients need one."""
    created: int = field(default_factory=lambda: int(time.time()))

    def app(self) -> Starlette:
        def route(method: str, path: str, answer: Any) -> Route:
            async def authorized(http: HttpRequest) -> Any:
                self._authorize(http)
                return await answer(http)

            return Route(path, authorized, methods=[method])

        routes = [
            route("POST", "/v1/chat/completions", self.chat),
            route("POST", "/v1/completions", self.complete),
            route("GET", "/v1/models", self.list_models),
            route("GET", "/v1/models/{model:path}", self.show_model),
            route("GET", "/v1/steering", self.list_vectors),
        ]
        return Starlette(routes=routes, exception_handlers={ApiError: _refuse, HTTPException: _refuse})

    async def chat(self, http: HttpRequest) -> Completion:
        body = ChatBody.parse(await self._read(http))
        messages = [message.plain() for message in body.messages]
        return self._completion(body, [replace(self._request(body, 1), messages=messages)])

    async def complete(self, http: HttpRequest) -> Completion:
        body = CompletionBody.parse(await self._read(http))
        request = self._request(body, len(body.prompt))
        prompts = [self.tokenizer.encode(p) if isinstance(p, str) else p for p in body.prompt]
        return self._completion(body, [replace(request, token_ids=prompt) for prompt in prompts])

    async def list_models(self, _: HttpRequest) -> JSONResponse:
        return JSONResponse({"object": "list", "data": [self._model(self.name)]})

    async def show_model(self, http: HttpRequest) -> JSONResponse:
        return JSONResponse(self._model(http.path_params["model"]))

    async def list_vectors(self, _: HttpRequest) -> JSONResponse:
        vectors = [{"name": name, "layer": vector.layer} for name, vector in self.vectors.items()]
        return JSONResponse({"object": "list", "data": vectors, "max_strength": self.settings.max_strength})

    def _authorize(self, http: HttpRequest) -> None:
        scheme, _, key = http.headers.get("authorization", "").partition(" ")
        if self.key and not (scheme.lower() == "bearer" and hmac.compare_digest(key_digest(key), self.key)):
            raise ApiError(401, "The API key is missing or wrong.", code="invalid_api_key")

    async def _read(self, http: HttpRequest) -> bytes:
        data, limit = bytearray(), self.settings.max_body_bytes
        async for chunk in http.stream():
            data += chunk
            if len(data) > limit:
                raise ApiError(413, f"The body is larger than this server's limit of {limit} bytes.")
        return bytes(data)

    def _model(self, name: str) -> dict[str, Any]:
        if name != self.name:
            raise ApiError(404, f"This server's only model is '{self.name}'.", "model", "model_not_found")
        return {"id": name, "object": "model", "created": self.created, "owned_by": "moot"}

    def _request(self, body: Body, prompts: int) -> Request:
        """The body's settings, within the server's limits and with no prompt yet."""
        self._model(body.model)
        limits = self.settings
        if body.n * prompts > limits.max_choices:
            raise ApiError(400, f"A request may ask for at most {limits.max_choices} choices.", "n")
        max_tokens = body.max_tokens or limits.max_tokens
        if max_tokens > limits.max_tokens and body.model_fields_set & {"max_tokens", "max_completion_tokens"}:
            raise ApiError(400, f"A reply may have at most {limits.max_tokens} tokens.", "max_tokens")
        return Request(
            max_tokens=min(max_tokens, limits.max_tokens),
            temperature=body.temperature,
            top_p=body.top_p,
            stop=body.stop,
            steering=self._steering(body.steering),
        )

    def _steering(self, strengths: Mapping[str, float]) -> Steering | None:
        limit = self.settings.max_strength
        for name, strength in strengths.items():
            if name not in self.vectors:
                hint = suggest(name[:80], self.vectors) if self.vectors else "This server has none."
                raise ApiError(400, f"There is no steering vector '{name:.80}'. {hint}", "steering")
            if abs(strength) > limit:
                raise ApiError(400, f"A strength must lie between -{limit:g} and {limit:g}.", "steering")
        active = tuple((self.vectors[name], value) for name, value in sorted(strengths.items()) if value)
        return Steering(active) if active else None

    def _completion(self, body: ChatBody | CompletionBody, prompts: Sequence[Request]) -> Completion:
        # One seed for all the choices would make them all the same.
        seeds = [None if body.seed is None else (body.seed + choice) % 2**63 for choice in range(body.n)]
        return Completion(self.engine, body, [replace(p, seed=seed) for p in prompts for seed in seeds])


async def _refuse(_: HttpRequest, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse(ApiError(error.status_code, error.detail).body, error.status_code, error.headers)
    assert isinstance(error, ApiError)
    return JSONResponse(error.body, error.status)
