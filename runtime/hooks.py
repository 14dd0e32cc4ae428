"""Steering a transformers model whose batch is one flat row of tokens."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .engine import RequestError
from .steering import Steering


def decoder_layers(model: Any) -> nn.ModuleList:
    depth = model.config.get_text_config().num_hidden_layers
    return next(m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth)


def check_fit(model: Any, steering: Steering) -> None:
    config = model.config.get_text_config()
    for vector, _ in steering.strengths:
        if not 0 <= vector.layer < config.num_hidden_layers or vector.values.shape != (config.hidden_size,):
            raise RequestError(f"The vector '{vector.name}' does not fit this model's layers or width.")


@contextmanager
def steered(model: Any, spans: Sequence[tuple[slice, Steering]]) -> Iterator[None]:
    """Apply each steering to its span of tokens in the forward passes made inside."""
    by_layer: dict[int, list[tuple[slice, Tensor]]] = {}
    for span, steering in spans:
        for layer, shift in steering.shifts.items():
            by_layer.setdefault(layer, []).append((span, torch.from_numpy(shift)))
    with ExitStack() as hooks:
        for layer, shifts in by_layer.items():
            hooks.enter_context(decoder_layers(model)[layer].register_forward_hook(partial(_add, shifts)))
        yield


def _add(shifts: list[tuple[slice, Tensor]], _layer: nn.Module, _inputs: Any, output: Any) -> None:
    hidden_BTD = output[0] if isinstance(output, tuple) else output
    for span, shift_D in shifts:
        hidden_BTD[0, span] += shift_D.to(hidden_BTD)
