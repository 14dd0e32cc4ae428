"""The engine and its steering plugin on real vLLM, against the transformers engine."""

import asyncio
import json
from dataclasses import replace

import numpy as np
import pytest
import pytest_asyncio

from moot.agents.chat import user
from moot.agents.errors import InputError, MootError
from moot.runtime.engine import Request, RequestError
from moot.runtime.model_settings import ModelSettings
from moot.runtime.steering import Steering, Vector
from moot.runtime.transformers_engine import TransformersEngine
from moot.runtime.vllm_engine import VllmEngine
from moot.runtime.vllm_steering import Plan
from support.models import save_tiny_model

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Small steps split prompts, and a cache of 512 tokens makes a batch preempt some of its requests.
CRAMPED = {
    "max_model_len": 256,
    "block_size": 32,
    "num_gpu_blocks_override": 17,
    "max_num_seqs": 8,
    "enable_chunked_prefill": True,
    "max_num_batched_tokens": 48,
    "disable_log_stats": False,
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    # Weights this large make each token depend on all the states before it.
    return save_tiny_model(tmp_path_factory.mktemp("model"), num_hidden_layers=3, initializer_range=0.3)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def engine(path):
    engine = await VllmEngine.start(path, ModelSettings(name=path, vllm=CRAMPED), steerable=True)
    yield engine
    await engine.close()


@pytest.fixture(scope="module")
def cold(path):
    """A request's reply from a new transformers engine: alone, and with nothing cached."""
    return lambda request: TransformersEngine.load(path).generate(request)


def steering(strength, layer=0, seed=0):
    values = np.random.default_rng(seed).normal(0, 5, 64).astype(np.float32)
    return Steering(((Vector("agent_1", layer, values), strength),))


def greedy(steer=None, length=70, max_tokens=24):
    # ASCII only, because vLLM would repeat a prompt's broken last character in the reply's text.
    prompt = np.random.default_rng(length).integers(0, 94, length).tolist()
    return Request(token_ids=prompt, max_tokens=max_tokens, temperature=0, steering=steer)


def counted(name):
    from vllm.v1.metrics.reader import get_metrics_snapshot

    return sum(metric.value for metric in get_metrics_snapshot() if metric.name == f"vllm:{name}")


async def test_every_layer_is_steered_as_in_transformers(engine, cold):
    both = Steering(steering(1, layer=0).strengths + steering(-2, layer=2, seed=1).strengths)
    requests = [greedy(), greedy(both), *(greedy(steering(2, layer)) for layer in range(3))]
    replies = [await engine.generate(request) for request in requests]
    assert replies == [await cold(request) for request in requests]
    assert len(set(replies)) == len(replies)


async def test_the_prefix_cache_never_mixes_strengths_or_vectors(engine, cold):
    # The last prompt token, which is steered, ends a block.
    for steer in (None, steering(4), None, steering(4, seed=1), steering(4)):
        hits = counted("prefix_cache_hits")
        assert await engine.generate(greedy(steer, length=64)) == await cold(greedy(steer, length=64))
    assert counted("prefix_cache_hits") > hits


async def test_a_follow_up_does_not_reuse_the_states_of_a_steered_reply(engine, cold):
    first = greedy(steering(4), length=32)
    outputs = engine._outputs(first.token_ids, Plan.of(first.steering, 32), max_tokens=70, temperature=0)
    quoted = [*first.token_ids, *[output async for output in outputs][-1].token_ids, 1]
    for steer in (first.steering, None):
        follow_up = replace(first, token_ids=quoted, steering=steer)
        assert await engine.generate(follow_up) == await cold(follow_up)


async def test_each_request_in_a_crowded_batch_equals_itself_alone(engine, cold):
    requests = [greedy(steering(n - 4, n % 3) if n % 4 else None, 40 + n, 80) for n in range(12)]
    misfit = greedy(steering(1, layer=3))
    preemptions = counted("num_preemptions")
    refused, *replies = await asyncio.gather(
        *map(engine.generate, [misfit, *requests]), return_exceptions=True
    )
    assert counted("num_preemptions") > preemptions
    assert isinstance(refused, RequestError)
    assert replies == [await cold(request) for request in requests]


async def test_a_stream_ends_before_its_stop_string(engine, cold):
    request = Request([user("Hello")], max_tokens=60, temperature=0)
    whole = await engine.generate(request)
    assert whole == await cold(request)
    stop = next(char for char in whole.text[10:] if char.isalnum())
    pieces = []
    reply = await engine.generate(replace(request, stop=[stop]), pieces.append)
    assert (reply.text, reply.finish_reason) == (whole.text.partition(stop)[0], "stop")
    assert "".join(pieces) == reply.text


async def test_a_schema_shapes_the_reply(engine):
    schema = {"type": "string", "enum": ["yes", "no"]}
    reply = await engine.generate(Request([user("Well?")], json_schema=schema))
    assert json.loads(reply.text) in ("yes", "no")


async def test_cancelling_stops_the_work(engine):
    started = asyncio.Event()
    call = asyncio.create_task(engine.generate(greedy(max_tokens=180), lambda _: started.set()))
    await started.wait()
    assert engine.llm.get_num_unfinished_requests() == 1
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert engine.llm.get_num_unfinished_requests() == 0


async def test_the_context_cuts_a_reply_and_refuses_a_prompt(engine):
    reply = await engine.generate(greedy(length=254))
    assert (reply.completion_tokens, reply.finish_reason) == (2, "length")
    with pytest.raises(RequestError, match="context holds 256"):
        await engine.generate(greedy(length=256))


async def test_steering_that_cannot_apply_is_an_error(engine, monkeypatch):
    with pytest.raises(RequestError, match="without steering"):
        await VllmEngine(engine.llm, engine.tokenizer, steerable=False).generate(greedy(steering(1)))
    monkeypatch.setattr("moot.runtime.vllm_engine.KEY", "unread_by_the_worker")
    with pytest.raises(MootError, match="no effect"):
        await engine.probe()


async def test_a_misspelt_argument_is_named(path):
    with pytest.raises(InputError, match="Did you mean 'max_model_len'"):
        await VllmEngine.start(path, ModelSettings(name=path, vllm={"max_model_length": 9}), steerable=False)
