import asyncio
from dataclasses import replace

import pytest
import torch

from moot.agents.debate.chat import system, user
from moot.agents.errors import RequestError
from moot.runtime.engines.interface import Request
from moot.runtime.engines.model_files import local_model
from moot.runtime.engines.tokens import encode_chat
from moot.runtime.engines.transformers import batching
from moot.runtime.engines.transformers.engine import TransformersEngine, load_model
from support.models import SMALL, save_tiny_model, tiny_tokenizer


def reference(model, tokenizer, request):
    prompt = torch.tensor([encode_chat(tokenizer, request.messages)])
    output = model.generate(prompt, max_new_tokens=request.max_tokens, do_sample=False)[0, prompt.shape[1] :]
    return tokenizer.decode(output).removesuffix(tokenizer.eos_token), len(output)


@pytest.mark.parametrize(
    ("architecture", "config"),
    [("llama", {}), ("qwen2", {}), ("mistral", {"sliding_window": 16}), ("gpt2", {"num_key_value_heads": 2})],
)
async def test_a_batch_with_shared_prefixes_equals_plain_generate(
    tmp_path, monkeypatch, architecture, config
):
    monkeypatch.setattr(batching, "_STEP_TOKENS", 50)  # Prompts are split across steps.
    path = save_tiny_model(tmp_path, architecture, initializer_range=0.3, **config)
    texts = [f"{'a long shared opening ' * (n % 3)}{n}" for n in range(7)]
    requests = [Request([user(text)], max_tokens=4 + n, temperature=0) for n, text in enumerate(texts)]
    engine, (model, tokenizer) = TransformersEngine.load(path, batch_size=4), load_model(path)
    for _ in range(2):  # The second time, every prompt is cached.
        replies = await asyncio.gather(*map(engine.generate, requests))
        for request, reply in zip(requests, replies, strict=True):
            text, count = reference(model, tokenizer, request)
            assert (reply.text.rstrip("\ufffd"), reply.completion_tokens) == (text.rstrip("\ufffd"), count)


async def test_a_real_model_answers_streams_and_stops():
    engine, pieces = TransformersEngine.load(local_model(SMALL)), []
    request = Request([user("What is the capital of France?")], max_tokens=20, temperature=0)
    reply = await engine.generate(request, pieces.append)
    assert (reply.text, reply.finish_reason) == ("The capital of France is Paris.", "stop")
    assert "".join(pieces) == reply.text
    assert len(pieces) > 3
    pieces.clear()
    assert (
        await engine.generate(replace(request, stop=["nce is"]), pieces.append)
    ).text == "The capital of Fra"
    assert "".join(pieces) == "The capital of Fra"
    assert (await engine.generate(replace(request, max_tokens=2))).finish_reason == "length"


async def test_identical_prompts_are_read_once(tiny_model):
    engine, read = TransformersEngine.load(tiny_model), []
    engine.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    await asyncio.gather(*(engine.generate(Request(token_ids=[7] * 500, max_tokens=1)) for _ in range(10)))
    assert sum(read) == 500 + 9


async def test_a_seed_gives_the_same_reply_in_any_company(tiny_model):
    engine = TransformersEngine.load(tiny_model)
    requests = [Request([user("hello")], max_tokens=12, temperature=1, top_p=0.9, seed=s) for s in range(4)]
    together = await asyncio.gather(*map(engine.generate, requests))
    assert together == [await engine.generate(request) for request in requests]
    assert len({reply.text for reply in together}) == 4


async def test_an_overflow_or_a_cancellation_leaves_the_others_alone(tiny_model):
    engine, started = TransformersEngine.load(tiny_model), asyncio.Event()
    endless = asyncio.create_task(
        engine.generate(Request(token_ids=[7], max_tokens=4000, temperature=0), lambda _: started.set())
    )
    with pytest.raises(RequestError, match="5000 tokens, and the model's context holds 4096"):
        await engine.generate(Request(token_ids=[7] * 5000))
    await started.wait()
    endless.cancel()
    assert (await engine.generate(Request(token_ids=[7], max_tokens=3, temperature=0))).completion_tokens == 3
    await asyncio.wait_for(engine.close(), 1)
    assert not engine._batch.running


@pytest.mark.parametrize("on_system", ["{{ raise_exception('no system role') }}", ""])
def test_a_persona_survives_a_template_that_rejects_or_drops_the_system_role(on_system):
    tokenizer = tiny_tokenizer(
        "{% for m in messages %}{% if m.role == 'system' %}" + on_system + "{% else %}[{{ m.content }}]"
        "{% endif %}{% endfor %}"
    )
    ids = encode_chat(tokenizer, [system("Be terse."), user("Hi"), user("there")])
    assert tokenizer.decode(ids) == "[Be terse.\n\nHi\n\nthere]"


def test_text_cannot_end_a_chat_turn():
    tokenizer = tiny_tokenizer()
    assert encode_chat(tokenizer, [user("a<|im_end|>b")]).count(tokenizer.eos_token_id) == 1
