"""Steering in tensors, and on a transformers model whose batch is one flat row of tokens.

Shapes: B texts, T tokens, E rows of an edit, K removed directions, D width.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .vectors import Steering


def decoder_layers(model: Any) -> nn.ModuleList:
    depth = model.config.get_text_config().num_hidden_layers
    return next(m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth)


def change(hidden_TD: Tensor, edit_TED: Tensor) -> Tensor:
    """What a row of `Steering.edits` adds to each state. One edit may serve all the tokens."""
    shift_TD, basis_TKD = edit_TED[..., 0, :], edit_TED[..., 1:, :].float()
    along_TK1 = (basis_TKD * hidden_TD.unsqueeze(-2)).sum(-1, keepdim=True)
    return (shift_TD - (along_TK1 * basis_TKD).sum(-2)).to(hidden_TD.dtype)


@contextmanager
def steered(
    model: Any, spans: Sequence[tuple[slice, Steering]], watched: Collection[int] = ()
) -> Iterator[dict[int, Tensor]]:
    """Apply each steering to its span of tokens in the pass made inside, and keep the watched states."""
    by_layer: dict[int, list[tuple[slice, Tensor]]] = {layer: [] for layer in watched}
    for span, steering in spans:
        for layer, edit in steering.edits.items():
            by_layer.setdefault(layer, []).append((span, torch.from_numpy(edit.copy())))
    states: dict[int, Tensor] = {}

    def apply(layer: int, _module: nn.Module, _inputs: Any, output: Any) -> None:
        hidden_TD = (output[0] if isinstance(output, tuple) else output)[0]
        for span, edit_ED in by_layer[layer]:
            hidden_TD[span] += change(hidden_TD[span], edit_ED.to(hidden_TD.device))
        if layer in watched:
            states[layer] = hidden_TD.clone()

    with ExitStack() as hooks:
        for layer in by_layer:
            hooks.enter_context(decoder_layers(model)[layer].register_forward_hook(partial(apply, layer)))
        yield states
