"""Faster inference on x86 processors: weights laid out once for oneDNN, not at every product."""

import torch
from torch import Tensor, nn

from .bfloat16 import has_bfloat16


class _PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear, batch_size: int) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), batch_size)
        self.bias, self.out_features = linear.bias, linear.out_features

    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.numel():  # A step that only reads prompts asks for no logits.
            return inputs.new_empty(*inputs.shape[:-1], self.out_features)
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")


def pack_linear_layers(model: nn.Module, batch_size: int) -> None:
    """Replace a model's linear layers in place, where that helps. It can no longer be trained."""
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return
    packable = (torch.float32, torch.bfloat16) if has_bfloat16(gpu=False) else (torch.float32,)
    for name in [name for name, module in model.named_modules() if type(module) is nn.Linear]:
        linear = model.get_submodule(name)
        if isinstance(linear, nn.Linear) and linear.weight.is_cpu and linear.weight.dtype in packable:
            model.set_submodule(name, _PackedLinear(linear, batch_size))
