import asyncio
import time
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from moot.agents.debate.chat import Reply, system, user
from moot.agents.errors import InputError, MootError, RequestError
from moot.runtime.config import ModelSettings
from moot.runtime.engines import openai as openai_engine
from moot.runtime.engines.interface import Request
from support.server import Server, completion, error

ASK = Request([system("Be terse."), user("What is 2+3?")])
KEY = "sk-secret-123"


@asynccontextmanager
async def client(server, **settings):
    with server:
        engine = openai_engine.OpenAIEngine(
            ModelSettings(name="m", url=server.url, **settings), server.url, KEY
        )
        yield engine
        await engine.close()


async def test_a_reply_whole_and_streamed():
    async with client(server := Server()) as engine:
        pieces = []
        assert await engine.generate(ASK) == Reply("The answer is 5.", "stop", 10, 5)
        assert await engine.generate(ASK, pieces.append) == Reply("The answer is 5.", "stop", 10, 5)
    assert pieces[:2] == ["The", " answer"]
    assert server.keys == {KEY}


async def test_retry_after_is_honoured_and_errors_and_drops_are_retried():
    faults, times = [error(429, "slow down", {"Retry-After": "1"}), error(503, "busy"), None, "done"], []

    def behave(_):
        times.append(time.monotonic())
        return faults.pop(0)

    async with client(Server(behave)) as engine:
        assert (await engine.generate(ASK)).text == "done"
    assert times[1] - times[0] >= 1


async def test_it_lowers_its_concurrency_to_what_the_server_takes():
    server = Server(lambda _: error(429, "too many") if server.active > 4 else "done", delay=0.02)
    async with client(server) as engine:
        replies = await asyncio.gather(*(engine.generate(ASK) for _ in range(200)))
        assert engine.throttle.limit < 16
    assert [reply.text for reply in replies] == ["done"] * 200
    assert len(server.requests) < 500


async def test_a_rate_limit_spaces_requests():
    times = []
    async with client(
        Server(lambda _: times.append(time.monotonic()) or "ok"), requests_per_minute=600
    ) as engine:
        await engine.generate(ASK)
        await asyncio.gather(*(engine.generate(ASK) for _ in range(6)))
    assert times[-1] - times[1] > 0.4


@pytest.mark.parametrize(
    ("status", "message", "kind", "named"),
    [
        (401, f"Incorrect API key provided: {KEY}", InputError, "OPENAI_API_KEY"),
        (404, "The model `m` does not exist.", InputError, "model 'm' was not found"),
        (400, "This model's maximum context length is 8 tokens.", RequestError, "context length"),
    ],
)
async def test_what_cannot_succeed_is_not_retried(status, message, kind, named):
    async with client(server := Server(lambda _: error(status, message))) as engine:
        with pytest.raises(kind, match=named) as raised:
            await engine.generate(ASK)
    assert len(server.requests) == 1
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("status", [200, 502])
async def test_an_error_page_never_shows_the_key(monkeypatch, status):
    monkeypatch.setattr(openai_engine, "_ATTEMPTS", 2)
    page = lambda _: web.Response(status=status, text=f"<html>Bearer {KEY}</html>", content_type="text/html")  # noqa: E731
    async with client(Server(page)) as engine:
        with pytest.raises(MootError) as raised:
            await engine.generate(ASK)
    assert KEY not in str(raised.value)
    assert raised.value.__cause__ is None


async def test_a_slow_server_times_out(monkeypatch):
    monkeypatch.setattr(openai_engine, "_ATTEMPTS", 1)
    async with client(Server(delay=5), timeout=0.2) as engine:
        with pytest.raises(MootError, match="did not answer"):
            await engine.generate(ASK)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
async def test_reasoning_that_ran_out_is_an_empty_truncated_reply(field):
    async with client(Server(lambda _: completion(None, "length", **{field: "The answer is 5."}))) as engine:
        assert await engine.generate(ASK) == Reply("", "length", 10, 5)


async def test_the_persona_holds_when_the_system_role_is_rejected():
    def behave(body):
        rejected = body["messages"][0]["role"] == "system"
        return error(400, "System role not supported") if rejected else body["messages"][0]["content"]

    async with client(server := Server(behave)) as engine:
        assert [(await engine.generate(ASK)).text for _ in range(2)] == ["Be terse.\n\nWhat is 2+3?"] * 2
    assert len(server.requests) == 3
