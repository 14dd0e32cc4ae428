"""Steering in tensors, and on a transformers model.

Shapes: B texts, T tokens, E rows of an edit, K removed directions, D width.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...agents.errors import InputError
from .vectors import Steering

_LANGUAGE_MODEL = re.compile(r"\b(?:language|text)_model$")
_TOWER = re.compile("vision|visual|image|audio|tower")


def decoder_layers(model: Any) -> nn.ModuleList:
    """The language model's layers, in a transformers, PEFT or vLLM model. A vision tower can be as deep."""
    depth = model.config.get_text_config().num_hidden_layers
    language = next((m for name, m in model.named_modules() if _LANGUAGE_MODEL.search(name)), model)
    for name, module in language.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth and not _TOWER.search(name):
            return module
    raise InputError(f"Moot cannot find the {depth} layers of this {type(model).__name__} to steer or read.")


def change(hidden_TD: Tensor, edit_TED: Tensor) -> Tensor:
    """What a row of `Steering.edits` adds to each state. One edit may serve all the tokens."""
    shift_TD, basis_TKD = edit_TED[..., 0, :], edit_TED[..., 1:, :].float()
    along_TK1 = (basis_TKD * hidden_TD.unsqueeze(-2)).sum(-1, keepdim=True)
    return (shift_TD - (along_TK1 * basis_TKD).sum(-2)).to(hidden_TD.dtype)


@contextmanager
def steered(
    model: Any, spans: Sequence[tuple[slice, Steering]], watched: Collection[int] = ()
) -> Iterator[dict[int, Tensor]]:
    """Apply each steering to its span of tokens in the pass made inside, and keep the watched states.

    Tokens are counted through the batch, one row after another.
    """
    by_layer: dict[int, list[tuple[slice, Tensor]]] = {layer: [] for layer in watched}
    for span, steering in spans:
        for layer, edit in steering.edits.items():
            by_layer.setdefault(layer, []).append((span, torch.from_numpy(edit.copy())))
    states: dict[int, Tensor] = {}

    def apply(layer: int, _module: nn.Module, _inputs: Any, output: Any) -> Any:
        hidden_BTD = (output[0] if isinstance(output, tuple) else output).contiguous()
        hidden_TD = hidden_BTD.flatten(0, -2)
        for span, edit_ED in by_layer[layer]:
            hidden_TD[span] += change(hidden_TD[span], edit_ED.to(hidden_TD.device))
        if layer in watched:
            states[layer] = hidden_TD.clone()
        return (hidden_BTD, *output[1:]) if isinstance(output, tuple) else hidden_BTD

    with ExitStack() as hooks:
        layers = decoder_layers(model) if by_layer else []
        for layer in by_layer:
            hooks.enter_context(layers[layer].register_forward_hook(partial(apply, layer)))
        yield states
