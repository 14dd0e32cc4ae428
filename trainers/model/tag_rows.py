"""Training a few rows of a frozen model's embedding and output matrices.

PEFT's trainable tokens copy the whole matrix on every forward pass and take its whole gradient, and TRL
reads that copy outside ZeRO-3's hooks. Here the rows' changes are two small layers of their own.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .rounding import round_unbiased


def token_tables(model: Any) -> dict[str, Any]:
    """The layers that have a row for each token, by name. Of two that are tied, it is the embedding."""
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    inside = set(model.get_decoder().modules())
    return {
        name: module
        for name, module in model.named_modules()
        if (module is head and head.weight is not embedding.weight)
        # Gemma 4 has a second embedding, which feeds every layer.
        or (module in inside and getattr(module, "num_embeddings", None) == embedding.num_embeddings)
    }


class TagRows(nn.Module):
    """What training adds to the rows of the tokens `ids`. It starts at zero and acts through hooks."""

    ids: Tensor

    def __init__(self, model: Any, ids: Sequence[int]) -> None:
        super().__init__()
        embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
        self.register_buffer("ids", torch.tensor(ids), persistent=False)
        tied = head.weight is embedding.weight
        self.read = nn.Embedding.from_pretrained(torch.zeros(len(ids), embedding.embedding_dim), freeze=False)
        self.write = nn.Linear(head.in_features, len(ids), bias=False)
        self.write.weight = self.read.weight if tied else nn.Parameter(torch.zeros_like(self.write.weight))
        self._hooks = [
            embedding.register_forward_hook(self._add_to_embeddings),
            head.register_forward_hook(self._add_to_logits),
        ]

    def _add_to_embeddings(self, embedding: nn.Module, inputs: tuple[Tensor], embedded_btd: Tensor) -> Tensor:
        is_tag_bt, row_bt = (inputs[0].unsqueeze(-1) == self.ids).max(-1)
        change_btd = self.read(row_bt) * is_tag_bt.unsqueeze(-1) * getattr(embedding, "embed_scale", 1)
        return embedded_btd + change_btd.to(embedded_btd.dtype)

    def _add_to_logits(self, head: nn.Module, inputs: tuple[Tensor], logits_btv: Tensor) -> Tensor:
        change_btk = self.write(inputs[0].to(self.write.weight.dtype))
        return logits_btv.index_add(-1, self.ids, change_btk.to(logits_btv.dtype))

    @torch.no_grad()
    def merge_into(self, model: Any) -> None:
        for hook in self._hooks:
            hook.remove()
        changes = {model.get_input_embeddings().weight: self.read.weight}
        changes[model.get_output_embeddings().weight] = self.write.weight  # The same entry, if they are tied.
        for weight, change in changes.items():
            weight[self.ids] = round_unbiased(weight[self.ids] + change.float(), weight.dtype)
