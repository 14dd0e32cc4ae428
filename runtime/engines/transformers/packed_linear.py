"""Faster inference on x86 processors: weights laid out once for oneDNN, not at every product."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ...private_apis import pack_weight, packed_product
from ..bfloat16 import has_bfloat16


class _PackedLinear(nn.Module):
    def __init__(self, linear: Any, batch_size: int) -> None:
        super().__init__()
        self.packed = pack_weight(linear.weight.detach(), batch_size)
        self.bias, self.out_features = linear.bias, linear.out_features

    @cached_property
    def weight(self) -> Tensor:
        """For the few models that use a layer's weight without calling the layer."""
        return self.packed.to_dense()

    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.numel():  # A step that only reads prompts asks for no logits.
            return inputs.new_empty(*inputs.shape[:-1], self.out_features)
        return packed_product(inputs, self.packed, self.bias)


def pack_linear_layers(model: nn.Module, batch_size: int) -> None:
    """Replace a model's linear layers in place, where that helps. It can no longer be trained."""
    for name in _packable(model):
        model.set_submodule(name, _PackedLinear(model.get_submodule(name), batch_size))


@contextmanager
def packed_copies(model: nn.Module, batch_size: int) -> Iterator[None]:
    """The same for a model in training, whose layers use packed copies of their weights meanwhile."""
    layers = list(map(model.get_submodule, _packable(model)))
    for layer in layers:
        layer.forward = _PackedLinear(layer, batch_size).forward
    yield
    for layer in layers:
        del layer.forward


def _packable(model: nn.Module) -> list[str]:
    types = [torch.float32] if torch.backends.cpu.get_cpu_capability().startswith("AVX") else []
    if has_bfloat16(gpu=False):
        types.append(torch.bfloat16)
    return [
        name
        for name, layer in model.named_modules()
        if type(layer) is nn.Linear and layer.weight.is_cpu and layer.weight.dtype in types
    ]
