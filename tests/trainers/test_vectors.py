import numpy as np
import pytest
import torch

from moot.agents.chat import user
from moot.agents.trace import Trace, Turn
from moot.runtime.tokens import encode_chat
from moot.runtime.transformers_engine import load_model
from moot.trainers.activations import read_replies
from moot.trainers.vectors import agent_vectors
from moot.trainers.vectors_settings import VectorSettings
from support.debates import SUM


@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_a_short_text_reads_the_same_beside_a_long_one(tiny_model, pooling):
    model, _ = load_model(tiny_model)
    short, long = ([1, 2], [3, 4]), ([5] * 30, [6] * 40)
    beside = read_replies(model, [long, short], 1, pooling)[1]
    torch.testing.assert_close(beside, read_replies(model, [short], 1, pooling)[0])


def test_a_vector_is_own_reply_minus_the_others_after_the_same_tag(tiny_model):
    texts = ["aaa", "b", "cc cc"]
    turns = tuple(Turn(1, f"agent_{i + 1}", "m", text, "5", persona="plain") for i, text in enumerate(texts))
    vectors, base = agent_vectors(
        [Trace(SUM, turns, "5", True)], tiny_model, VectorSettings(layer=0, tuning_steps=0)
    )

    model, tokenizer = load_model(tiny_model)
    context = encode_chat(tokenizer, [user(SUM.text)]) + tokenizer.encode("<|Agent 2 Solution|>:")

    def state(text):
        tokens = torch.tensor([context + tokenizer.encode(f" {text}")])
        return model(tokens, output_hidden_states=True).hidden_states[1][0, len(context) :].mean(0).detach()

    assert (base, vectors[1].name, vectors[1].layer) == (tiny_model, "agent_2", 0)
    np.testing.assert_allclose(vectors[1].values, state("b") - (state("aaa") + state("cc cc")) / 2, atol=1e-6)
