from contextlib import nullcontext

import pytest
import torch

from moot.agents.errors import MootError
from moot.runtime.config import ModelSettings
from moot.runtime.engines.opening import open_engine
from moot.runtime.engines.transformers import batching
from moot.runtime.engines.transformers.engine import TransformersEngine, load_model
from moot.runtime.steering import hooks
from support.models import save_tiny_model
from support.steering import SteeringChecks, greedy, steering, tokens_of


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"), num_hidden_layers=3, initializer_range=0.3)


@pytest.fixture
async def engine(path, monkeypatch):
    monkeypatch.setattr(batching, "_STEP_TOKENS", 48)
    return await open_engine(ModelSettings(name=path, concurrency=8), steerable=True)


class TestSteering(SteeringChecks):
    pass


async def test_steered_logprobs_equal_those_of_a_plain_hook(engine, path):
    request = greedy(steering(2, layer=1), logprobs=0)
    tokens, (model, _) = await tokens_of(engine, request), load_model(path)
    start, ids = len(request.token_ids) - 1, [token.id for token in tokens]

    def add(_layer, _inputs, hidden):
        hidden[0, start:] += 2 * torch.tensor(request.steering.vectors[0].values)

    with model.model.layers[1].register_forward_hook(add), torch.no_grad():
        logprobs = model(torch.tensor([request.token_ids + ids])).logits[0, start:-1].log_softmax(-1)
    assert logprobs.argmax(-1).tolist() == ids
    assert logprobs.max(-1).values.tolist() == pytest.approx([token.logprob for token in tokens], abs=1e-3)


async def test_a_bfloat16_model_stays_so(path, monkeypatch):
    # A processor without bfloat16 gets float32, and here emulates it instead.
    monkeypatch.setattr("moot.runtime.engines.transformers.engine.has_bfloat16", lambda gpu: True)
    engine, seen = await open_engine(ModelSettings(name=path, dtype="bfloat16"), steerable=True), set()
    engine.model.model.layers[2].register_forward_pre_hook(lambda _, inputs: seen.add(inputs[0].dtype))
    assert await engine.generate(greedy(steering(2))) != await engine.generate(greedy())
    assert seen == {torch.bfloat16}


async def test_an_engine_whose_hooks_do_nothing_does_not_start(path, monkeypatch):
    monkeypatch.setattr(hooks, "change", lambda hidden, _: 0 * hidden)
    for steerable, outcome in {
        True: pytest.raises(MootError, match="no effect"),
        False: nullcontext(),
    }.items():
        with outcome:
            assert isinstance(await open_engine(ModelSettings(name=path), steerable), TransformersEngine)
