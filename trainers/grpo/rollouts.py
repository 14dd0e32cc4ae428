"""GRPO's rollouts on a CPU, from the batch that the debate engine uses.

TRL's own sampling pays for every row until the longest ends, and reads a prompt once for each rollout.
"""

from collections.abc import Container, Sequence
from typing import Any

import torch

from ...runtime.engines.interface import Request
from ...runtime.engines.transformers.batching import ATTENTION, Batch
from ...runtime.engines.transformers.generation import Generation
from ...runtime.engines.transformers.packed_linear import packed_copies
from ...runtime.engines.transformers.sampling import sample
from ...runtime.private_apis import attention_of


def roll_out(
    model: Any, prompts: Sequence[list[int]], ends: Container[int], limit: int, temperature: float
) -> list[list[int]]:
    """A completion for each prompt, up to one of `ends` or `limit` tokens. Torch's seed decides the draws."""
    seeds = torch.randint(2**62, (len(prompts),)).tolist()
    rollouts = [
        Generation(Request(temperature=temperature, seed=seed), list(prompt), len(prompt) + limit)
        for prompt, seed in zip(prompts, seeds, strict=True)
    ]
    batch = Batch(model, len(rollouts))
    batch.waiting.extend(rollouts)
    attention = attention_of(model)
    model.eval().set_attn_implementation(ATTENTION)
    with packed_copies(model, len(rollouts)):
        while batch.waiting or batch.running:
            for rollout, logits_V in batch.step():
                rollout.append(sample(rollout, logits_V))
                if rollout.tokens[-1] in ends or len(rollout.tokens) == rollout.limit:
                    batch.retire(rollout)
    model.train().set_attn_implementation(attention)
    return [rollout.tokens[rollout.prompt_tokens :] for rollout in rollouts]
