"""Tuning a steering vector until it does what it is for. Shapes: B texts, T tokens, D width, V vocabulary."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from ...runtime.steering.hooks import decoder_layers
from .activations import Encoded

_BATCH = 2
_FIRST_STEP = 0.3
"""How far the first step moves a vector, as a share of its length."""
_OPENING = 4
"""A model picks its voice in these first tokens, which a mean over a long reply would drown."""


def tune(
    model: Any, layer: int, start_D: Tensor, texts: Mapping[int, Sequence[Encoded]], steps: int
) -> Tensor:
    """Move a vector so that, at each strength in `texts`, it makes those replies likelier."""
    model.requires_grad_(False)
    vector_D = start_D.to(model.device, copy=True).requires_grad_()
    optimizer = torch.optim.Adam([vector_D], lr=_FIRST_STEP * float(start_D.norm()) / len(start_D) ** 0.5)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.2, steps)
    for step in range(steps):
        optimizer.zero_grad()
        for strength, wanted in texts.items():
            batch = [wanted[(step * _BATCH + offset) % len(wanted)] for offset in range(_BATCH)]
            losses = _steered_losses(model, layer, strength * vector_D, batch)
            opening = torch.cat([loss[:_OPENING] for loss in losses]).mean()
            # The texts for a negative strength keep the agent's tag, so their opening is not the aim.
            whole = torch.cat(losses).mean()
            (whole + opening if strength > 0 else whole).backward()
        optimizer.step()
        decay.step()
    return vector_D.detach().cpu()


def _steered_losses(model: Any, layer: int, vector_D: Tensor, batch: Sequence[Encoded]) -> tuple[Tensor, ...]:
    """For each reply, the loss of each token."""
    tokens_BT = pad_sequence([torch.tensor(prompt + reply) for prompt, reply in batch], batch_first=True)
    # As in serving, steering starts at the prompt's last token: each steered position predicts the reply.
    steered_BT = torch.zeros_like(tokens_BT[:, 1:], dtype=torch.bool)
    for row, (prompt, reply) in enumerate(batch):
        steered_BT[row, len(prompt) - 1 : len(prompt) + len(reply) - 1] = True
    tokens_BT, steered_BT = tokens_BT.to(model.device), steered_BT.to(model.device)

    def add(_layer: Any, _inputs: Any, output: Any) -> None:
        hidden_BTD = output[0] if isinstance(output, tuple) else output
        hidden_BTD += (steered_BT[..., None] * vector_D).to(hidden_BTD)

    with decoder_layers(model)[layer].register_forward_hook(add):
        logits_BTV = model(input_ids=tokens_BT[:, :-1], use_cache=False).logits
    losses = cross_entropy(logits_BTV[steered_BT].float(), tokens_BT[:, 1:][steered_BT], reduction="none")
    return losses.split([len(reply) for _, reply in batch])
