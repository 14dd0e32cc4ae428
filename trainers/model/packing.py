"""Packing examples into one row, for the models that are shown to keep them apart.

Attention runs over one example at a time. Under a mask it would cost the square of the whole row's length.
Shapes: H heads, T tokens, D head size.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from ...runtime.engines.transformers.batching import causal_mask
from ...runtime.private_apis import attention_of

_ATTENTION = "moot_packed"
_PROBE_TOKENS = 16


def pack_if_safe(model: Any, short: Sequence[int], longest: Sequence[int]) -> bool:
    """Make the model take one row and its `example_lengths`, if that changes nothing for two examples.

    Recurrent and convolutional layers read across a row, and some attention has parts that this one lacks.
    """
    language_model, training = model.get_decoder(), model.training
    own, first, second = attention_of(language_model), list(short[:_PROBE_TOKENS]), list(longest)
    model.eval()
    with torch.no_grad():
        alone = _last_logprobs(model, second)
    try:
        language_model.set_attn_implementation(_ATTENTION)
        with torch.no_grad():
            difference = (_last_logprobs(model, first, second) - alone).abs().mean()
        tolerance = 1e-4 if model.dtype == torch.float32 else 0.1
        safe = bool(difference < tolerance) and not _reads_across(model, first)
    except Exception:  # Each architecture has its own way of failing under another's attention.
        safe = False
    if not safe:
        language_model.set_attn_implementation(own)
    model.train(training)
    return safe


def _last_logprobs(model: Any, *examples: list[int]) -> Tensor:
    tokens_1T = torch.tensor([list(chain(*examples))], device=model.device)
    inputs: dict[str, Any] = {"use_cache": False, "logits_to_keep": _PROBE_TOKENS}
    kept = min(_PROBE_TOKENS, len(examples[-1]))
    if len(examples) > 1:
        positions_T = torch.cat([torch.arange(len(example), device=model.device) for example in examples])
        inputs |= {"position_ids": positions_T[None], "example_lengths": list(map(len, examples))}
    logits_TV = model(input_ids=tokens_1T, **inputs).logits[0]
    return logits_TV[-kept:].float().log_softmax(-1)


def _reads_across(model: Any, example: list[int]) -> bool:
    """Whether an example has any gradient on the one before it. Rounding can hide a leak from the outputs."""
    embedded = []

    def watch(_layer: Any, _inputs: Any, embedded_1TD: Tensor) -> Tensor:
        embedded.append(torch.zeros_like(embedded_1TD, requires_grad=True))
        return embedded_1TD + embedded[-1]

    with model.get_input_embeddings().register_forward_hook(watch):
        score = _last_logprobs(model, example, example)[:, 0].sum()
    (gradient_1TD,) = torch.autograd.grad(score, embedded[0])
    return bool(gradient_1TD[0, : len(example)].any())


def example_lengths(position_ids_1T: Tensor) -> list[int]:
    starts = (position_ids_1T[0] == 0).nonzero().flatten().tolist()
    return [end - start for start, end in pairwise([*starts, position_ids_1T.shape[1]])]


def _attention(
    _module: Any, query_1HTD: Tensor, key_1HTD: Tensor, value_1HTD: Tensor, _mask: Any, **options: Any
) -> tuple[Tensor, None]:
    if any(options.get(name) is not None for name in ("softcap", "s_aux")):
        raise NotImplementedError("This attention has no soft cap and no sinks.")
    lengths, window = options.get("example_lengths", [query_1HTD.shape[2]]), options.get("sliding_window")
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
