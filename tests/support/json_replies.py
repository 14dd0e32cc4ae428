"""What a schema and the sampling settings must do on every embedded engine. The module supplies `engine`."""

import asyncio
import json
from dataclasses import replace

import pytest

from moot.agents.debate.chat import user
from moot.agents.errors import ContextOverflow, RequestError
from moot.runtime.engines.interface import Request

from .steering import greedy, tokens_of

JUDGEMENT = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "score": {"type": "integer", "minimum": 1, "maximum": 10}},
    "required": ["reason", "score"],
    "additionalProperties": False,
}


class JsonChecks:
    async def test_a_schema_shapes_the_reply(self, engine):
        reply = await engine.generate(Request([user("Well?")], json_schema={"enum": ["yes", "no"]}))
        assert (json.loads(reply.text) in ("yes", "no"), reply.finish_reason) == (True, "stop")

    async def test_a_reason_that_runs_on_is_closed_within_the_limit(self, engine):
        limits = [26, 40, 70, 100]
        requests = [
            Request([user("Well?")], max_tokens=n, temperature=1, json_schema=JUDGEMENT) for n in limits
        ]
        replies = await asyncio.gather(*map(engine.generate, requests))
        for limit, reply in zip(limits, replies, strict=True):
            assert 1 <= json.loads(reply.text)["score"] <= 10
            assert reply.completion_tokens <= limit
        assert replies[0].finish_reason == "length"

    async def test_a_bad_schema_or_a_long_prompt_fails_alone(self, engine):
        with pytest.raises(RequestError, match="cannot be enforced"):
            await engine.generate(Request([user("Well?")], json_schema={"type": "fraction"}))
        with pytest.raises(ContextOverflow):
            await engine.generate(Request([user("Well? " * 1000)]))
        assert (await engine.generate(greedy(max_tokens=2))).completion_tokens == 2

    async def test_top_k_keeps_to_the_likeliest_tokens(self, engine):
        tokens = await tokens_of(engine, replace(greedy(max_tokens=60, logprobs=2), temperature=2, top_k=2))
        assert all(token.logprob >= token.likeliest[1][1] for token in tokens)
        assert len(tokens) < 20 or any(token.logprob < token.likeliest[0][1] for token in tokens)

    @pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty"])
    async def test_a_penalty_makes_repeats_rarer(self, engine, penalty):
        async def share_of_new(value):
            ids = [token.id for token in await tokens_of(engine, greedy(max_tokens=60, **{penalty: value}))]
            return len(set(ids)) / len(ids)

        assert await share_of_new(-2) < await share_of_new(2)
