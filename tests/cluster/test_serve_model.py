"""A trained model's working and answer on a real engine, and the clients that applications use."""

import json
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel

from moot.agents.debate.chat import user
from moot.agents.debate.transcript import END, agent_tag
from moot.runtime.engines.transformers.engine import TransformersEngine
from moot.runtime.steering.vectors import Vector
from support.endpoint import client_of, endpoint_of, http_of, listening, said, save_tagged_model
from support.scripted import scripted_engine

either_way = pytest.mark.parametrize("stream", [False, True])
QUOTES_A_TAG = {"tag": "<|Agent 3 Solution|>"}
SCHEMA = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"const": QUOTES_A_TAG}}}


class Sum(BaseModel):
    answer: Literal[41, 42]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save_tagged_model(tmp_path_factory.mktemp("tagged"))


def served(path):
    engine, values = TransformersEngine.load(path), np.random.default_rng(0).normal(0, 0.3, (2, 64))
    vectors = {f"at_{layer}": Vector(f"at_{layer}", layer, values[layer].astype("f")) for layer in (0, 1)}
    return endpoint_of(engine, engine.tokenizer, vectors=vectors)


@pytest.fixture
def client(path):
    return client_of(http_of(served(path)))


@either_way
async def test_stop_strings_end_the_answer_and_leave_the_working(client, stream):
    assert (
        await said(client, stream) == await said(client, stream, stop=["*", "\n"]) == ("6*7", "42.", "stop")
    )
    assert await said(client, stream, stop=["7", "2"]) == ("6*7", "4", "stop")
    assert await said(client, stream, stop="4") == ("6*7", "", "stop")
    assert await said(client, stream, stop="7", inline_reasoning=True) == ("", "6*", "stop")


@pytest.mark.parametrize(("limit", "working", "answer"), [(2, "6", ""), (5, "6*7", ""), (7, "6*7", "4")])
async def test_a_limit_covers_the_working_and_the_answer_together(client, limit, working, answer):
    reply = await client.chat.completions.create(
        model="moot", messages=[user("?")], stop="!", max_tokens=limit
    )
    (choice,) = reply.choices
    assert (choice.message.reasoning_content, choice.message.content) == (working, answer)
    assert (choice.finish_reason, reply.usage.completion_tokens) == ("length", limit)


@either_way
async def test_an_answer_that_is_generated_apart_is_steered_and_scored_as_usual(client, stream):
    async def ask(**fields):
        steering = {"steering": {"at_0": 1}, "readout": True}
        asked = {"model": "moot", "messages": [user("?")], "logprobs": True, "extra_body": steering}
        reply = await client.chat.completions.create(**asked, **fields, stream=stream)
        choices = [chunk.choices[0] async for chunk in reply] if stream else reply.choices
        answer = "".join(token.token for choice in choices for token in choice.logprobs.content)
        return answer, {token["token"]: token["values"]["at_1"] for c in choices for token in c.readout}

    (answer, readings), (apart, readings_apart) = await ask(), await ask(stop="never")
    assert answer == apart == "42."
    del readings[":"]  # The server writes this one.
    assert readings_apart == pytest.approx(readings, abs=1e-4)


@either_way
async def test_json_follows_the_working_even_where_that_is_inline(client, stream):
    working, content, finish = await said(client, stream, response_format=SCHEMA, inline_reasoning=True)
    assert (working, json.loads(content), finish) == ("6*7", QUOTES_A_TAG, "stop")
    assert await said(client, stream, response_format=SCHEMA, max_tokens=3) == ("6*", "", "length")


async def test_a_model_that_never_concludes_still_answers(tmp_path):
    client = client_of(http_of(served(save_tagged_model(tmp_path, f"{agent_tag(1, 1)}6*7{END}"))))
    assert await said(client) == ("6*7", "6*7", "stop")
    assert await said(client, stop="*") == ("6*7", "6", "stop")
    assert json.loads((await said(client, response_format=SCHEMA))[1]) == QUOTES_A_TAG


async def test_an_untrained_model_is_held_to_json_too(tiny_model):
    client = client_of(http_of(served(tiny_model)))
    reply = await client.chat.completions.parse(
        model="moot", messages=[user("?")], response_format=Sum, seed=0
    )
    assert reply.choices[0].message.parsed.answer in (41, 42)
    _, content, _ = await said(client, response_format={"type": "json_object"}, max_tokens=40, seed=0)
    assert isinstance(json.loads(content), dict)


@either_way
async def test_a_thought_is_reasoning_and_its_tokens_are_not_the_answers(tiny_model, stream):
    engine = scripted_engine(tiny_model, "<think>é or t.</think>\n\nété. More")
    client = client_of(http_of(endpoint_of(engine, engine.tokenizer, vectors={})))
    assert await said(client, stream, stop=".") == ("é or t.", "été", "stop")
    engine = scripted_engine(tiny_model, "<think>é or t.</think>\n\nété")
    client = client_of(http_of(endpoint_of(engine, engine.tokenizer, vectors={})))
    reply = await client.chat.completions.create(
        model="moot", messages=[user("?")], logprobs=True, stream=stream
    )
    choices = [chunk.choices[0] async for chunk in reply] if stream else reply.choices
    assert [token.token for choice in choices for token in choice.logprobs.content] == ["", "é", "t", "", "é"]


def test_langchain_holds_a_conversation_streams_and_gets_structured_output(path):
    ChatOpenAI = pytest.importorskip("langchain_openai").ChatOpenAI
    from langchain_core.messages import HumanMessage, SystemMessage

    with listening(served(path)) as server:
        chat = ChatOpenAI(model="moot", base_url=f"{server.origin}/v1", api_key="none", frequency_penalty=0.1)
        asked = [SystemMessage("Be brief."), HumanMessage("6*7?", name="ada")]
        first = chat.invoke(asked, stop=["\n"])
        assert (first.content, first.usage_metadata["output_tokens"]) == ("42.", 10)
        chunks = chat.bind_tools([]).stream([*asked, first, HumanMessage("Sure?")], stream_usage=True)
        assert "".join(chunk.content for chunk in chunks) == "42."
        assert chat.with_structured_output(Sum).invoke("6*7?").answer in (41, 42)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "route", "answer"),
    [
        ("local-chat-completions", "chat/completions", "42."),
        ("local-completions", "completions", "6*7\n\n42."),
    ],
)
def test_the_evaluation_harness_scores_generated_answers(path, model, route, answer):
    harness = pytest.importorskip("lm_eval")
    import datasets

    rows = datasets.Dataset.from_list([{"question": f"{n}*7?\n", "answer": answer} for n in (5, 6)])
    task = {
        "task": "sums",
        "custom_dataset": lambda **_: {"test": rows},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "question",
        "doc_to_target": "answer",
        "generation_kwargs": {"until": ["\n\n", "Q:", "</s>", "<|im_end|>"], "do_sample": False},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    with listening(served(path)) as server:
        arguments = {"model": "moot", "base_url": f"{server.origin}/v1/{route}", "tokenizer": path}
        results = harness.simple_evaluate(model, arguments, [task], apply_chat_template="chat" in route)
    assert results["results"]["sums"]["exact_match,none"] == 1
