"""What steering must do on every engine. The reference is a new transformers engine, with nothing cached."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from moot.agents.errors import RequestError
from moot.runtime.engines.interface import Request
from moot.runtime.engines.transformers.engine import TransformersEngine
from moot.runtime.steering.vectors import Steering, Vector


def vector(layer=0, seed=0):
    return Vector(
        f"{seed} at {layer}", layer, np.random.default_rng(seed).normal(0, 5, 64).astype(np.float32)
    )


def steering(strength, layer=0, seed=0):
    return Steering(((vector(layer, seed), strength),))


def greedy(steer=None, length=70, max_tokens=24, **more):
    # ASCII only, because vLLM would repeat a prompt's broken last character in the reply's text.
    prompt = np.random.default_rng(length).integers(0, 94, length).tolist()
    return Request(token_ids=prompt, max_tokens=max_tokens, temperature=0, steering=steer, **more)


async def tokens_of(engine, request):
    tokens = []
    await engine.generate(request, on_token=tokens.append)
    return tokens


def cold(path, request):
    return TransformersEngine.load(path).generate(request)


class SteeringChecks:
    """The module supplies `engine`, and the `path` of its model, which has three layers."""

    async def test_every_way_of_steering_changes_the_reply_as_in_the_reference(self, engine, path):
        ways = [
            None,
            *(steering(2, layer) for layer in range(3)),
            Steering(steering(1).strengths + steering(-2, layer=2, seed=1).strengths),
            replace(steering(2), all_tokens=True),
            Steering(removed=tuple(vector(1, seed) for seed in range(4))),
        ]
        replies = [await engine.generate(greedy(way)) for way in ways]
        assert replies == [await cold(path, greedy(way)) for way in ways]
        assert len(set(replies)) == len(replies)

    @pytest.mark.parametrize("layer", [1, 2])
    async def test_a_reading_moves_by_the_strength_at_its_layer_and_not_before(self, engine, layer):
        readout = [vector(layer - 1), vector(layer)]
        plain, steered = [
            list((await tokens_of(engine, greedy(way, max_tokens=1, readout=readout)))[0].readout.values())
            for way in (None, steering(3, layer))
        ]
        assert np.subtract(steered, plain) == pytest.approx([0, 3], abs=1e-4)

    async def test_a_vector_that_is_projected_out_reads_zero_at_every_token(self, engine):
        gone = (vector(1), vector(1, seed=1))
        tokens = await tokens_of(engine, greedy(Steering(removed=gone), readout=[*gone, vector(1, seed=2)]))
        first, second, kept = np.abs([list(token.readout.values()) for token in tokens]).max(0)
        assert max(first, second) < 1e-4 < 0.01 < kept

    async def test_the_prefix_cache_never_mixes_strengths_or_vectors(self, engine, path):
        # The last prompt token, which is steered, ends a block.
        for way in (None, steering(4), None, steering(4, seed=1), steering(4)):
            assert await engine.generate(greedy(way, length=64)) == await cold(path, greedy(way, length=64))

    async def test_a_follow_up_does_not_reuse_the_states_of_a_steered_reply(self, engine, path):
        first = greedy(steering(4), length=32, max_tokens=70)
        quoted = [*first.token_ids, *(token.id for token in await tokens_of(engine, first)), 1]
        for way in (first.steering, None):
            follow_up = replace(first, token_ids=quoted, steering=way, max_tokens=24)
            assert await engine.generate(follow_up) == await cold(path, follow_up)

    async def test_each_request_in_a_crowded_batch_equals_itself_alone(self, engine, path):
        ways = [steering(n - 4, n % 3) if n % 4 else None for n in range(12)]
        requests = [greedy(w, 40 + n, 80, logprobs=2, readout=[vector(2)]) for n, w in enumerate(ways)]
        refused, *together = await asyncio.gather(
            *(tokens_of(engine, r) for r in [greedy(steering(1, layer=3)), *requests]), return_exceptions=True
        )
        assert isinstance(refused, RequestError)
        for request, tokens in zip(requests, together, strict=True):
            alone = await tokens_of(TransformersEngine.load(path), request)
            assert [(t.id, t.text) for t in tokens] == [(t.id, t.text) for t in alone]
            found, wanted = (
                [(t.logprob, t.likeliest[1][1], *t.readout.values()) for t in each]
                for each in (tokens, alone)
            )
            np.testing.assert_allclose(found, wanted, atol=5e-3)
