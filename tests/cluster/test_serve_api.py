"""OpenAI's protocol, as the `openai` client sees it, without Ray or a socket."""

import asyncio
import json

import httpx2
import numpy as np
import openai
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from moot.agents.debate.chat import Reply, user
from moot.cluster.config import ServeSettings
from moot.cluster.serve.api import Endpoint
from moot.cluster.serve.controls import Controls
from moot.cluster.serve.keys import Keys
from moot.cluster.serve.replies import Traffic
from moot.runtime.engines.interface import Token
from moot.runtime.steering.vectors import Vector
from support.models import tiny_tokenizer

PIECES = [
    "<|Agent 2 Solution|>",
    ":",
    " 6 * 11",
    "\n\n",
    "<|Consensus|>",
    ": It is 66.\n\n",
    "<|endofdebate|>",
]
SHOWN = "6 * 11\n\nIt is 66."
CHAT = {"model": "moot", "messages": [user("Hello")]}


class ScriptedEngine:
    def __init__(self):
        self.requests, self.error = [], None

    async def generate(self, request, on_text=None, on_token=None):
        self.requests.append(request)
        await asyncio.sleep(0.01)
        for piece in PIECES:
            if on_token:
                readout = {vector.name: 0.5 for vector in request.readout}
                on_token(Token(0, piece, -1.0, [("no", float("-inf"))][: request.logprobs], readout))
            if on_text:
                on_text(piece)
        if self.error:
            raise self.error
        return Reply("".join(PIECES), "stop", 5, len(PIECES))


@pytest.fixture
def engine():
    return ScriptedEngine()


@pytest.fixture
async def http(engine):
    vectors = {"agent_2": Vector("agent_2", 1, np.ones(4, np.float32))}
    settings = ServeSettings(max_tokens=100, max_body_bytes=2000)
    app = Endpoint(
        engine,
        tiny_tokenizer(),
        Controls(vectors, None, ""),
        settings,
        Keys.of("secret", None),
        None,
        Traffic(4),
    ).app()
    options = {"base_url": "http://127.0.0.1/v1", "headers": {"Authorization": "Bearer secret"}}
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), **options) as http:
        yield http


@pytest.fixture
def client(http):
    return openai.AsyncOpenAI(base_url=http.base_url, api_key="secret", http_client=http, max_retries=0)


async def test_a_reply_has_no_tags_and_counts_its_prompt_once(client, engine):
    reply = await client.chat.completions.create(**CHAT, n=2, seed=7, stop="END", max_completion_tokens=9)
    ChatCompletion.model_validate(reply.to_dict())
    assert [(choice.index, choice.message.content) for choice in reply.choices] == [(0, SHOWN), (1, SHOWN)]
    assert reply.usage.to_dict() == {"prompt_tokens": 5, "completion_tokens": 14, "total_tokens": 19}
    assert [(r.seed, r.stop, r.max_tokens) for r in engine.requests] == [(7, ["END"], 9), (8, ["END"], 9)]


async def test_saying_who_asks_changes_nothing(client):
    reply = await client.chat.completions.create(
        **CHAT, user="a", safety_identifier="b", prompt_cache_key="c"
    )
    assert reply.choices[0].message.content == SHOWN


async def test_a_stream_says_the_same_and_ends_with_usage(client):
    stream = await client.chat.completions.create(
        **CHAT, n=2, stream=True, stream_options={"include_usage": True}
    )
    *chunks, last = [ChatCompletionChunk.model_validate(chunk.to_dict()) async for chunk in stream]
    for index in (0, 1):
        choices = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == index]
        assert choices[0].delta.role == "assistant"
        assert "".join(choice.delta.content for choice in choices) == SHOWN
        assert [choice.finish_reason for choice in choices] == [None] * (len(choices) - 1) + ["stop"]
    assert (last.choices, last.usage.total_tokens) == ([], 19)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [("!#", [[0, 2]]), (["!", "#"], [[0], [2]]), ([3, 4], [[3, 4]]), ([[3], [4]], [[3], [4]])],
)
async def test_a_completion_takes_every_form_of_prompt(client, engine, prompt, expected):
    reply = await client.completions.create(model="moot", prompt=prompt)
    Completion.model_validate(reply.to_dict())
    assert [request.token_ids for request in engine.requests] == expected
    assert [choice.text for choice in reply.choices] == [SHOWN] * len(expected)
    stream = await client.completions.create(model="moot", prompt=prompt, stream=True)
    assert "".join([chunk.choices[0].text async for chunk in stream]) == SHOWN * len(expected)


async def test_steering_reaches_the_engine_and_zero_is_none(client, engine):
    for strength in (-3, 0):
        await client.chat.completions.create(**CHAT, extra_body={"steering": {"agent_2": strength}})
    steered, plain = engine.requests
    assert steered.steering.edits[1].tolist() == [[-3] * 4]
    assert plain.steering is None


async def test_logprobs_and_the_readout_cover_every_token_streamed_or_not(client):
    asked = CHAT | {"logprobs": True, "top_logprobs": 1, "extra_body": {"readout": True}}
    whole = ChatCompletion.model_validate((await client.chat.completions.create(**asked)).to_dict())
    chunks = [chunk.choices[0] async for chunk in await client.chat.completions.create(**asked, stream=True)]
    (choice,) = whole.choices
    assert choice.message.content == "".join(chunk.delta.content for chunk in chunks) == SHOWN
    assert [(t.token, t.logprob, t.top_logprobs[0].logprob) for t in choice.logprobs.content] == [
        (piece, -1, -9999) for piece in PIECES
    ]
    assert [t for chunk in chunks for t in chunk.logprobs.content] == choice.logprobs.content
    assert choice.readout == [{"token": piece, "values": {"agent_2": 0.5}} for piece in PIECES]
    assert [token for chunk in chunks for token in chunk.readout] == choice.readout


async def test_a_completion_has_the_older_shape_of_logprobs(client):
    reply = await client.completions.create(model="moot", prompt="!", logprobs=0)
    found = Completion.model_validate(reply.to_dict()).choices[0].logprobs
    assert (found.tokens, found.text_offset[:3], found.top_logprobs[1]) == (PIECES, [0, 20, 21], {":": -1})


async def test_a_full_queue_refuses_at_once_and_then_takes_more(http):
    responses = await asyncio.gather(*(http.post("/chat/completions", json=CHAT) for _ in range(6)))
    assert sorted(response.status_code for response in responses) == [200] * 4 + [503] * 2
    assert {r.json()["error"]["code"] for r in responses if not r.is_success} == {"overloaded"}
    assert (await http.post("/chat/completions", json=CHAT)).is_success


async def test_parameters_that_ask_for_nothing_are_accepted(client, engine):
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    await client.chat.completions.create(
        model="moot", messages=[{"role": "developer", "content": parts}], presence_penalty=0, seed=None
    )
    assert (engine.requests[0].messages, engine.requests[0].max_tokens) == (
        [{"role": "system", "content": "a\nb"}],
        100,
    )


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"model": "other"}, 404, "only 'moot'"),
        ({"tools": []}, 400, "'tools' is not supported"),
        ({"top_logprobs": 2}, 400, "needs logprobs"),
        ({"project_out": ["agent2"]}, 400, "Did you mean 'agent_2'?"),
        ({"presence_penalty": 1}, 400, "'presence_penalty' is not supported"),
        ({"messages": []}, 400, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "only text"),
        ({"messages": [user("\ud800")]}, 400, "Invalid JSON"),
        ({"messages": [user("x" * 2000)]}, 413, "2000 bytes"),
        ({"max_tokens": 101, "stream": True}, 400, "at most 100 tokens"),
        ({"max_completion_tokens": 101}, 400, "at most 100 tokens"),
        ({"max_tokens": 1, "max_completion_tokens": 2}, 400, "disagree"),
        ({"n": 17}, 400, "at most 16 choices"),
        ({"stop": ""}, 400, "stop"),
        ({"steering": {"agent2": 1}}, 400, "Did you mean 'agent_2'?"),
        ({"steering": {"agent_2": -21}}, 400, "between -20 and 20"),
        ({"steering": {"agent_2": float("nan")}}, 400, "finite"),
        ({"steering": {"agent_2": True}}, 400, "valid number"),
    ],
)
async def test_a_bad_request_never_reaches_the_engine(http, engine, fields, status, message):
    response = await http.post("/chat/completions", content=json.dumps(CHAT | fields))
    assert response.status_code == status
    assert message in response.json()["error"]["message"]
    assert not engine.requests


async def test_a_failure_is_an_error_even_in_the_middle_of_a_stream(client, engine):
    engine.error = RuntimeError("a private detail")
    with pytest.raises(openai.InternalServerError, match="Generation failed") as failure:
        await client.chat.completions.create(**CHAT)
    assert "private" not in str(failure.value)
    stream = await client.chat.completions.create(**CHAT, stream=True)
    with pytest.raises(openai.APIError, match="Generation failed"):
        [chunk async for chunk in stream]


async def test_the_listings(client, http):
    assert [model.id async for model in client.models.list()] == ["moot"]
    assert (await client.models.retrieve("moot")).id == "moot"
    assert (await http.get("/steering")).json()["data"] == [
        {"name": "agent_2", "layer": 1, "default": 0, "locked": False}
    ]
    assert (await http.get("/embeddings")).json()["error"]["message"] == "Not Found"


@pytest.mark.parametrize("header", ["", "Bearer wrong", "secret"])
async def test_every_route_needs_the_key(http, header):
    routes = [
        "POST /chat/completions",
        "POST /completions",
        "GET /models",
        "GET /models/moot",
        "GET /steering",
    ]
    for route in routes:
        response = await http.request(*route.split(), headers={"Authorization": header})
        assert (response.status_code, response.json()["error"]["code"]) == (401, "invalid_api_key")
