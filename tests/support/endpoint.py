"""The endpoint without Ray: in this event loop, or on a loopback port, perhaps behind a TLS proxy."""

import asyncio
import socket
import ssl
import threading
from contextlib import asynccontextmanager, contextmanager, suppress

import httpx2
import numpy as np
import openai
import uvicorn

from moot.agents.debate.chat import Reply, user
from moot.agents.debate.transcript import CONSENSUS, END, tags
from moot.cluster.config import ServeSettings
from moot.cluster.serve.api import Endpoint
from moot.cluster.serve.controls import Controls
from moot.cluster.serve.keys import Keys
from moot.cluster.serve.model import ServedModel
from moot.runtime.engines.interface import Token
from moot.runtime.steering.vectors import Vector
from support.models import save_tiny_model, tiny_tokenizer

PIECES = ["<|Agent 2 Solution|>", ":", " 6 * 11", "\n\n", "<|Consensus|>", ":", " It is 66.\n\n"]
WORKING, ANSWER = "6 * 11", "It is 66."
VECTORS = {
    "agent_1": Vector("agent_1", 1, np.array([1, -1, 0, 0], np.float32)),
    "agent_2": Vector("agent_2", 1, np.ones(4, np.float32), 0, "Checks <b>its</b> work.", (-1, 2.5)),
}


class ScriptedEngine:
    """Writes `pieces`, a token each, and reads each vector as its strength. It waits while `held` is set."""

    def __init__(self, pieces=PIECES, thought=()):
        self.pieces, self.thought, self.pause = pieces, thought, 0.001
        self.requests, self.error, self.held, self.active = [], None, None, 0

    async def generate(self, request, on_text=None, on_token=None, on_reasoning=None):
        self.requests.append(request)
        strengths = {v.name: s for v, s in request.steering.strengths} if request.steering else {}
        readout = {vector.name: strengths.get(vector.name, 0) for vector in request.readout}
        pieces = self.pieces[: request.max_tokens]
        written = [
            *((piece, on_reasoning) for piece in self.thought),
            *((piece, on_text) for piece in pieces),
        ]
        self.active += 1
        try:
            for number, (piece, listener) in enumerate(written):
                while self.held == number:
                    await asyncio.sleep(0.01)
                if self.pause:
                    await asyncio.sleep(self.pause)
                if on_token:
                    on_token(Token(0, piece, -1.0, [("no", float("-inf"))][: request.logprobs], readout))
                if listener:
                    listener(piece)
        finally:
            self.active -= 1
        await self.check_health()
        finish = "stop" if pieces == self.pieces else "length"
        return Reply("".join(pieces), finish, 5, len(written), "".join(self.thought) or None)

    async def check_health(self):
        if self.error:
            raise self.error


def tagged_tokenizer():
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(tags(2, 1), special_tokens=True)
    return tokenizer


def save_tagged_model(folder, reply=f"<|Agent 1 Solution|>6*7{CONSENSUS}: 42.{END}"):
    """A real model in which each token of `reply` calls for the next, so no token may come twice."""
    import torch
    from transformers import AutoModelForCausalLM

    tokenizer = tagged_tokenizer()
    ends = [tokenizer.convert_tokens_to_ids(END), tokenizer.eos_token_id]
    save_tiny_model(folder, vocab_size=len(tokenizer), tie_word_embeddings=False, eos_token_id=ends)
    model, chain = AutoModelForCausalLM.from_pretrained(folder), tokenizer.encode(f"\n{reply}")
    with torch.no_grad():
        rows = model.get_input_embeddings().weight.normal_()
        model.get_output_embeddings().weight[chain[1:]] = rows[chain[:-1]]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def endpoint_of(engine, tokenizer=None, debate=None, vectors=VECTORS, key=None, state=None, **settings):
    model = engine and ServedModel(engine, tokenizer or tagged_tokenizer())
    controls = Controls(vectors if engine else {}, state, "")
    return Endpoint(model, debate, controls, ServeSettings(**settings), Keys.of(key, "admin"))


def http_of(endpoint, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    transport = httpx2.ASGITransport(endpoint.app())
    return httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1/v1", headers=headers)


def client_of(http):
    return openai.AsyncOpenAI(base_url=http.base_url, api_key="secret", http_client=http, max_retries=0)


async def said(client, stream=False, model="moot", messages=(user("Hello"),), **fields):  # noqa: B008
    """A reply's reasoning, content and finish reason."""
    reply = await client.chat.completions.create(
        model=model, messages=messages, stream=stream, extra_body=fields
    )
    choices = [chunk.choices[0] async for chunk in reply] if stream else reply.choices
    parts = [choice.delta if stream else choice.message for choice in choices]
    reasoning, content = (part.reasoning_content or "" for part in parts), (part.content for part in parts)
    return "".join(reasoning), "".join(content), choices[-1].finish_reason


class Listening:
    """An endpoint on a port of its own, in a thread."""

    def __init__(self, endpoint):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]
        self.origin = f"http://127.0.0.1:{self.port}"
        self._server = uvicorn.Server(
            uvicorn.Config(endpoint.app(), log_config=None, ws="none", lifespan="off")
        )
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(endpoint),))
        self._thread.start()

    async def _serve(self, endpoint):
        self._loop = asyncio.get_running_loop()
        await self._server.serve([self._socket])
        if endpoint.debate:
            await endpoint.debate.close()

    def stop(self):
        """As if the process had died: open replies get no proper end."""
        for connection in list(self._server.server_state.connections):
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(connection.transport.abort)
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()
        self._socket.close()


@contextmanager
def listening(endpoint):
    server = Listening(endpoint)
    try:
        yield server
    finally:
        server.stop()


@asynccontextmanager
async def through_tls(port):
    """A client that reaches a port only through an HTTP proxy that ends TLS, and checks its certificate."""
    import trustme
    from aiohttp import ClientSession, web

    authority, secure = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(secure)
    trusting = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())

    async def forward(request):
        url, body = f"http://127.0.0.1:{port}/{request.match_info['path']}", await request.read()
        async with upstream.request(request.method, url, data=body, headers=request.headers) as answer:
            response = web.StreamResponse(status=answer.status, headers=answer.headers)
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
        return response

    app = web.Application()
    app.router.add_route("*", "/prefix/{path:.*}", forward)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=secure).start()
    url = f"https://127.0.0.1:{runner.addresses[0][1]}/prefix/v1"
    try:
        async with (
            ClientSession() as upstream,
            httpx2.AsyncClient(verify=trusting, base_url=url, timeout=60) as http,
        ):
            yield client_of(http)
    finally:
        await runner.cleanup()
