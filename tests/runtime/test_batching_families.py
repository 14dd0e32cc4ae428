"""The transformers engine against transformers' own generation, on each family."""

import asyncio

import pytest
import torch

from moot.runtime.config import ModelSettings
from moot.runtime.engines.opening import open_engine
from moot.runtime.engines.transformers import padded
from moot.runtime.engines.transformers.batching import Batch
from moot.runtime.engines.transformers.engine import TransformersEngine, load_model
from support.families import FAMILIES, save_family
from support.models import save_tiny_model
from support.steering import SteeringChecks, greedy, tokens_of

PADDED = {"Qwen3.5", "Gemma 2", "Gemma 4", "Gemma 4 MoE", "gpt-oss", "DeepSeek-V3", "LFM2", "Nemotron 3"}


async def assert_equals_generate(engine, path):
    """More requests than places, so that some join while others run. Windows are shorter than the prompts."""
    (model, tokenizer), requests = load_model(path), [greedy(None, 18 + 3 * n, 3 + 2 * n) for n in range(5)]
    spare = list(range(len(tokenizer), model.config.get_text_config().vocab_size))
    for request, tokens in zip(
        requests, await asyncio.gather(*(tokens_of(engine, r) for r in requests)), strict=True
    ):
        prompt = torch.tensor([request.token_ids])
        settings = {
            "max_new_tokens": request.max_tokens,
            "do_sample": False,
            "suppress_tokens": spare or None,
        }
        own = model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings)[0, prompt.shape[1] :]
        assert [token.id for token in tokens] == [each for each in own.tolist() if each not in engine._ends]


@pytest.mark.parametrize("family", FAMILIES)
async def test_a_family_is_batched_and_steerable_and_equals_plain_generate(tmp_path, family):
    path = save_family(tmp_path, family, initializer_range=0.3)
    engine = await open_engine(ModelSettings(name=path, concurrency=3), steerable=True)
    assert (isinstance(engine._batch, Batch), engine._batch.size) == (family not in PADDED, 3)
    await assert_equals_generate(engine, path)


@pytest.mark.parametrize(("architecture", "size"), [("mamba", 3), ("stablelm", 3), ("rwkv", 1)])
async def test_a_trial_finds_how_an_unlisted_model_can_be_batched(tmp_path, architecture, size):
    engine = TransformersEngine.load(
        path := save_tiny_model(tmp_path, architecture, initializer_range=0.3), batch_size=3
    )
    assert (type(engine._batch), engine._batch.size) == (padded.PaddedBatch, size)
    await assert_equals_generate(engine, path)


async def test_a_long_neighbour_does_not_rescale_a_short_sequences_positions(tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 16, "long_factor": [9.0] * 16}
    path = save_family(
        tmp_path, "Phi", initializer_range=0.3, rope_parameters=rope, original_max_position_embeddings=26
    )
    engine, (model, _) = TransformersEngine.load(path), load_model(path)
    requests = [greedy(None, length, 10) for length in (10, 22, 24, 40)]
    for request, tokens in zip(
        requests, await asyncio.gather(*(tokens_of(engine, r) for r in requests)), strict=True
    ):
        ids = list(request.token_ids)
        for token in tokens:
            assert token.id == model(torch.tensor([ids])).logits[0, -1].argmax()
            ids.append(token.id)


async def test_the_probe_accepts_a_model_that_scales_its_layers_output(tmp_path):
    model, _ = load_model(path := save_family(tmp_path, "Gemma 4"))
    for layer in model.model.language_model.layers:
        layer.layer_scalar.fill_(0.05)
    model.save_pretrained(path)
    assert isinstance(await open_engine(ModelSettings(name=path), steerable=True), TransformersEngine)


@pytest.mark.slow
class TestSteeringPaddedRows(SteeringChecks):
    @pytest.fixture
    def path(self, tmp_path):
        layers = {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]}
        return save_family(tmp_path, "LFM2", initializer_range=0.3, **layers)

    @pytest.fixture
    def engine(self, path):
        return TransformersEngine.load(path, batch_size=8)
