"""The next-token loss of a batch, in memory that does not grow with its tokens times the vocabulary.

Shapes: B rows, T tokens, N scored tokens, D width, V vocabulary.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..distributed.memory import takes_chunks
from .packing import example_lengths

MASKED = -100


def summed_loss(model: Any, labels: Tensor, **inputs: Any) -> Tensor:
    """Of one packed row, which has `position_ids`, or of padded rows. The model has TRL's fused head."""
    if "position_ids" in inputs:
        inputs["example_lengths"] = example_lengths(inputs["position_ids"])
    targets_BT = labels[:, 1:]
    scored_N = (targets_BT != MASKED).any(0).nonzero().squeeze(1)
    head = model.get_output_embeddings()
    if takes_chunks(len(labels) * len(scored_N), head.in_features, head.out_features):
        with _output_matrix_as_trained(model, labels.device):
            return -model(**inputs, labels=labels, fused_lm_head=True).log_probs.sum()
    logits_BNV = model(**inputs, logits_to_keep=scored_N, use_cache=False).logits
    return cross_entropy(logits_BNV.flatten(0, 1).float(), targets_BT[:, scored_N].flatten(), reduction="sum")


class _OutputMatrix(nn.Module):
    """An output layer's matrix with the tags' rows added, read by calling the layer on unit vectors.

    That also lets ZeRO-3 gather it, with the same calls as a worker whose logits are whole.
    """

    def __init__(self, head: Any, device: torch.device) -> None:
        super().__init__()
        width = head.in_features
        # The last row is zero, and gives the bias.
        outputs_DV = head(torch.eye(width + 1, width, dtype=head.weight.dtype, device=device))
        self.bias = None if head.bias is None else outputs_DV[-1]
        self.weight = (outputs_DV[:-1] if self.bias is None else outputs_DV[:-1] - self.bias).T
        if status := getattr(head.weight, "ds_status", None):
            for whole in (self.weight, self.bias):
                if whole is not None:  # Under ZeRO-3, TRL asks each whether it has yet to be gathered.
                    vars(whole)["ds_status"] = type(status).AVAILABLE


@contextmanager
def _output_matrix_as_trained(model: Any, device: torch.device) -> Iterator[None]:
    """TRL's chunked loss reads the output layer's weight, and would not see the tags' rows."""
    head = model.get_output_embeddings()
    owner = model.get_output_embeddings.__self__  # DeepSpeed and PEFT each wrap it.
    owner.get_output_embeddings = lambda: _OutputMatrix(head, device)
    try:
        yield
    finally:
        del owner.get_output_embeddings
