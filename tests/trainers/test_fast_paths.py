"""Moot's own attention and sampling must give what transformers' give."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from moot.trainers.grpo.rollouts import roll_out
from moot.trainers.model.packing import attend_by_example, example_lengths
from support.models import save_tiny_model

each_architecture = pytest.mark.parametrize(
    ("architecture", "config"), [("llama", {}), ("qwen3", {}), ("mistral", {"sliding_window": 4})]
)


def tiny(folder, architecture, config):
    return AutoModelForCausalLM.from_pretrained(
        save_tiny_model(folder, architecture, initializer_range=0.2, **config)
    )


@each_architecture
def test_packed_examples_get_the_gradients_that_they_would_alone(tmp_path, architecture, config):
    model, examples = tiny(tmp_path, architecture, config), [torch.randint(200, (1, n)) for n in (9, 1, 3, 6)]
    alone = torch.cat([model(example).logits for example in examples], dim=1)
    attend_by_example(model)
    positions = torch.cat([torch.arange(example.shape[1]) for example in examples])[None]
    packed = model(
        torch.cat(examples, dim=1), position_ids=positions, example_lengths=example_lengths(positions)
    ).logits
    torch.testing.assert_close(packed, alone, atol=1e-4, rtol=1e-4)
    gradients = (
        torch.autograd.grad(each.square().mean(), list(model.parameters())) for each in (packed, alone)
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@each_architecture
def test_rollouts_are_the_models_own_and_stop_at_an_end_or_the_limit(tmp_path, architecture, config):
    model, prompts = tiny(tmp_path, architecture, config), [[5, 6, 7], [5, 6, 7], [9] * 30]
    expected = [
        model.generate(torch.tensor([p]), max_new_tokens=12, do_sample=False)[0, len(p) :].tolist()
        for p in prompts
    ]
    end = next(token for token in expected[0][3:] if token not in expected[2])
    cut = expected[0][: expected[0].index(end) + 1]
    assert roll_out(model, prompts, [end], 12, temperature=0) == [cut, cut, expected[2]]
    assert model.training and model(torch.tensor([[5]])).logits.requires_grad


def test_rollouts_differ_within_a_group_and_follow_the_seed(tiny_model):
    model, groups = AutoModelForCausalLM.from_pretrained(tiny_model), []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        groups.append(roll_out(model, [[5, 6]] * 2, [], 8, temperature=1))
    assert groups[0] == groups[1] != groups[2]
    assert groups[0][0] != groups[0][1]
