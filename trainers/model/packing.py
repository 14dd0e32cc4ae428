"""Attention over a row of packed examples, one example at a time.

Under a mask, attention would cost the square of the whole row's length.
Shapes: H heads, T tokens, D head size.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from ...runtime.engines.transformers.batching import causal_mask, takes_attention

_ATTENTION = "moot_packed"


def attend_by_example(model: Any) -> None:
    """Make the model take one row and its `example_lengths`. One that cannot keeps transformers' mask."""
    if takes_attention(model):
        model.set_attn_implementation(_ATTENTION)


def example_lengths(position_ids_1T: Tensor) -> list[int]:
    starts = (position_ids_1T[0] == 0).nonzero().flatten().tolist()
    return [end - start for start, end in pairwise([*starts, position_ids_1T.shape[1]])]


def _attention(
    _module: Any, query_1HTD: Tensor, key_1HTD: Tensor, value_1HTD: Tensor, _mask: Any, **options: Any
) -> tuple[Tensor, None]:
    lengths, window = options["example_lengths"], options.get("sliding_window")
    shared = {"scale": options.get("scaling"), "dropout_p": options.get("dropout", 0.0), "enable_gqa": True}
    # A CPU's attention is several times faster in float32 than in bfloat16.
    dtype, device = torch.float32 if query_1HTD.is_cpu else value_1HTD.dtype, query_1HTD.device
    parts = (each.to(dtype).split(lengths, dim=2) for each in (query_1HTD, key_1HTD, value_1HTD))
    outputs = []
    with torch.autocast("cpu", enabled=False):
        for length, query, key, value in zip(lengths, *parts, strict=True):
            mask = causal_mask(length, length, window, device) if length > (window or length) else None
            outputs.append(
                scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None, **shared)
            )
    return torch.cat(outputs, dim=2).transpose(1, 2).to(value_1HTD.dtype), None


AttentionInterface.register(_ATTENTION, _attention)
