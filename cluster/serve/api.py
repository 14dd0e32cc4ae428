"""The endpoint's routes, key and limits, as an ASGI app over any engine. It knows nothing of Ray."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import FileResponse, JSONResponse
from starlette.routing import Route

from ...runtime.engines.interface import Engine, Request
from ..config import ServeSettings
from .controls import Controls
from .keys import Keys
from .protocol import ApiError, ChatBody, CompletionBody, DefaultBody
from .replies import Completion, Traffic

MODEL, DEBATE = "moot", "moot-debate"
_PLAYGROUND = Path(__file__).with_name("templates") / "playground.html"


@dataclass
class Endpoint:
    engine: Engine
    tokenizer: Any
    controls: Controls
    settings: ServeSettings
    keys: Keys
    debate: Engine | None = None
    traffic: Traffic = field(default_factory=lambda: Traffic(1024))
    created: int = field(default_factory=lambda: int(time.time()))

    def app(self) -> Starlette:
        def route(method: str, path: str, answer: Any, admin: bool = False) -> Route:
            async def authorized(http: HttpRequest) -> Any:
                self.keys.check(http.headers.get("authorization", ""), admin)
                return await answer(http)

            return Route(path, authorized, methods=[method])

        routes = [
            route("POST", "/v1/chat/completions", self.chat),
            route("POST", "/v1/completions", self.complete),
            route("GET", "/v1/models", self.list_models),
            route("GET", "/v1/models/{model:path}", self.show_model),
            route("GET", "/v1/steering", self.list_vectors),
            route("PUT", "/v1/steering/{name}", self.upload_vector, admin=True),
            route("DELETE", "/v1/steering/{name}", self.delete_vector, admin=True),
            route("PUT", "/v1/steering/{name}/default", self.set_default, admin=True),
            Route("/", lambda _: FileResponse(_PLAYGROUND)),
        ]
        return Starlette(routes=routes, exception_handlers={ApiError: _refuse, HTTPException: _refuse})

    async def chat(self, http: HttpRequest) -> Completion:
        body = ChatBody.parse(await self._read(http))
        if self.debate and body.model == DEBATE:
            return self._debate(self.debate, body)
        messages = [message.plain() for message in body.messages]
        return self._completion(body, [replace(await self._request(body, 1), messages=messages)])

    async def complete(self, http: HttpRequest) -> Completion:
        body = CompletionBody.parse(await self._read(http))
        request = await self._request(body, len(body.prompt))
        prompts = [self.tokenizer.encode(p) if isinstance(p, str) else p for p in body.prompt]
        return self._completion(body, [replace(request, token_ids=prompt) for prompt in prompts])

    async def list_models(self, _: HttpRequest) -> JSONResponse:
        return JSONResponse({"object": "list", "data": list(map(self._model, self._names))})

    async def show_model(self, http: HttpRequest) -> JSONResponse:
        return JSONResponse(self._model(http.path_params["model"]))

    async def list_vectors(self, _: HttpRequest) -> JSONResponse:
        state = await self.controls.current()
        vectors = [
            {
                "name": name,
                "layer": v.layer,
                "default": state.defaults.get(name, 0),
                "locked": name in state.locked,
            }
            for name, v in state.vectors.items()
        ]
        return JSONResponse({"object": "list", "data": vectors, "max_strength": self.settings.max_strength})

    async def upload_vector(self, http: HttpRequest) -> JSONResponse:
        await self.controls.upload(http.path_params["name"], await self._read(http))
        return await self.list_vectors(http)

    async def delete_vector(self, http: HttpRequest) -> JSONResponse:
        await self.controls.delete(http.path_params["name"])
        return await self.list_vectors(http)

    async def set_default(self, http: HttpRequest) -> JSONResponse:
        body = DefaultBody.parse(await self._read(http))
        self._check_strengths([body.strength])
        await self.controls.set_default(http.path_params["name"], body.strength, body.locked)
        return await self.list_vectors(http)

    @property
    def _names(self) -> list[str]:
        return [MODEL, DEBATE] if self.debate else [MODEL]

    async def _read(self, http: HttpRequest) -> bytes:
        data, limit = bytearray(), self.settings.max_body_bytes
        async for chunk in http.stream():
            data += chunk
            if len(data) > limit:
                raise ApiError(413, f"The body is larger than this server's limit of {limit} bytes.")
        return bytes(data)

    def _model(self, name: str) -> dict[str, Any]:
        if name not in self._names:
            known = " and ".join(f"'{each}'" for each in self._names)
            raise ApiError(404, f"This server has only {known}.", "model", "model_not_found")
        return {"id": name, "object": "model", "created": self.created, "owned_by": "moot"}

    async def _request(self, body: ChatBody | CompletionBody, prompts: int) -> Request:
        """The body's settings, within the server's limits and with no prompt yet."""
        if self._model(body.model)["id"] == DEBATE:
            raise ApiError(400, f"'{DEBATE}' answers only chat completions.", "model")
        self._check_strengths(body.steering.values())
        limits = self.settings
        if body.n * prompts > limits.max_choices:
            raise ApiError(400, f"A request may ask for at most {limits.max_choices} choices.", "n")
        max_tokens = body.max_tokens or limits.max_tokens
        if max_tokens > limits.max_tokens and body.model_fields_set & {"max_tokens", "max_completion_tokens"}:
            raise ApiError(400, f"A reply may have at most {limits.max_tokens} tokens.", "max_tokens")
        state = await self.controls.current()
        return Request(
            max_tokens=min(max_tokens, limits.max_tokens),
            temperature=body.temperature,
            top_p=body.top_p,
            stop=body.stop,
            steering=state.steering(body.steering, body.steering_tokens == "all", body.project_out),
            logprobs=body.alternatives,
            readout=list(state.vectors.values()) if body.readout else (),
        )

    def _check_strengths(self, strengths: Iterable[float]) -> None:
        limit = self.settings.max_strength
        if any(abs(strength) > limit for strength in strengths):
            raise ApiError(400, f"A strength must lie between -{limit:g} and {limit:g}.", "steering")

    def _debate(self, debate: Engine, body: ChatBody) -> Completion:
        taken = {"model", "messages", "stream", "stream_options", "user"}
        if extra := min(body.model_fields_set - taken, default=None):
            raise ApiError(400, f"'{DEBATE}' samples as its recipe says, and takes no '{extra}'.", extra)
        if [message.role for message in body.messages] != ["user"]:
            raise ApiError(400, f"'{DEBATE}' takes one user message, which is the question.", "messages")
        return Completion(debate, body, [Request([body.messages[0].plain()])], self.traffic)

    def _completion(self, body: ChatBody | CompletionBody, prompts: Sequence[Request]) -> Completion:
        # One seed for all the choices would make them all the same.
        seeds = [None if body.seed is None else (body.seed + choice) % 2**63 for choice in range(body.n)]
        requests = [replace(prompt, seed=seed) for prompt in prompts for seed in seeds]
        return Completion(self.engine, body, requests, self.traffic)


async def _refuse(_: HttpRequest, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse(ApiError(error.status_code, error.detail).body, error.status_code, error.headers)
    assert isinstance(error, ApiError)
    return JSONResponse(error.body, error.status)
