"""Reading a model's hidden states over replies. Shapes: B texts, T tokens, D width."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..runtime.hooks import decoder_layers

_BATCH = 16


class _Read(Exception):
    """Ends a forward pass once the wanted layer has run."""


@torch.inference_mode()
def read_replies(
    model: Any, texts: Sequence[tuple[list[int], list[int]]], layer: int, pooling: Literal["mean", "last"]
) -> Tensor:
    """One layer's output for each (context, reply), pooled over the reply."""
    states_BD = torch.empty(len(texts), model.config.get_text_config().hidden_size)
    by_length = sorted(range(len(texts)), key=lambda index: sum(map(len, texts[index])))
    for start in range(0, len(texts), _BATCH):
        batch = by_length[start : start + _BATCH]
        # Padding goes on the right, where causal attention never looks, so it needs no mask.
        tokens_BT = pad_sequence([torch.tensor(texts[i][0] + texts[i][1]) for i in batch], batch_first=True)
        hidden_BTD = _layer_output(model, tokens_BT.to(model.device), layer)
        for row, index in enumerate(batch):
            context, reply = map(len, texts[index])
            first = context if pooling == "mean" else context + reply - 1
            states_BD[index] = hidden_BTD[row, first : context + reply].float().mean(0).cpu()
    return states_BD


def _layer_output(model: Any, tokens_BT: Tensor, layer: int) -> Tensor:
    outputs = []

    def keep(_layer: Any, _inputs: Any, output: Any) -> None:
        outputs.append(output[0] if isinstance(output, tuple) else output)
        raise _Read

    with decoder_layers(model)[layer].register_forward_hook(keep), suppress(_Read):
        model(input_ids=tokens_BT, use_cache=False)
    return outputs[0]
