"""Choosing, by trial, the fastest way to batch a model that gives the model's own logits."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from ...private_apis import attention_of
from ..interface import Request
from .batching import ATTENTION, Batch, takes_attention
from .generation import Generation
from .padded import PaddedBatch

_TEXTS = (list(range(40, 53)), list(range(60, 67)), list(range(70, 80)))


def batch_for(model: Any, size: int) -> Batch | PaddedBatch:
    """One shared row where that works, else padded rows, else one sequence at a time."""
    if shares_a_row(model):
        model.set_attn_implementation(ATTENTION)
        return Batch(model, size)
    return PaddedBatch(model, size if _gives(PaddedBatch, model, _own_logits(model)) else 1)


def shares_a_row(model: Any) -> bool:
    """Whether `Batch` can run a model, which must be in evaluation mode."""
    if not takes_attention(model):
        return False
    expected, own = _own_logits(model), attention_of(model)
    model.set_attn_implementation(ATTENTION)
    same = _gives(Batch, model, expected)
    model.set_attn_implementation(own)
    return same


@torch.inference_mode()
def _own_logits(model: Any) -> list[Tensor]:
    texts = (torch.tensor([text], device=model.device) for text in _TEXTS)
    return [model(input_ids=ids_1T, use_cache=False).logits[0] for ids_1T in texts]


def _gives(kind: type[Batch | PaddedBatch], model: Any, expected: list[Tensor]) -> bool:
    try:
        errors = list(_errors(kind(model, len(_TEXTS)), expected))
    except Exception:  # A model can refuse a way of batching in any manner.
        return False
    # In half precision, rounding can send a token to another expert, so no single step decides.
    return fmean(errors) <= (1e-3 if model.dtype == torch.float32 else 0.1)


def _errors(batch: Batch | PaddedBatch, expected: list[Tensor]) -> Iterator[float]:
    """How far each step's logits are from the model's own. The longest text leaves the batch first."""
    texts = {Generation(Request(), text[:-2], len(text)): index for index, text in enumerate(_TEXTS)}
    batch.waiting.extend(texts)
    while batch.waiting or batch.running:
        for sequence, logits_V in batch.step():
            index, length = texts[sequence], len(sequence.tokens)
            wanted_V = expected[index][length - 1].float()
            yield float((logits_V - wanted_V).std() / wanted_V.std())
            if length == (sequence.limit - 1 if index == 0 else sequence.limit):
                batch.retire(sequence)
            else:
                sequence.append(_TEXTS[index][length])
