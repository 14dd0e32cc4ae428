"""The model that one device of this machine is tried on."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ...agents.errors import InputError
from ...runtime.engines.model_files import model_config
from ...runtime.hosting.hardware import Hardware
from ...runtime.hosting.shapes import ModelShape
from ...trainers.config import TrainSettings
from ...trainers.distributed.planning import Workload, plan_training
from ..config import Recipe

_MOST_WEIGHTS_ON_A_CPU = 400e6
_SMALL = {
    "model_type": "llama",
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": 512,
    "max_position_embeddings": 16384,
}


@dataclass(frozen=True)
class TrialModel:
    path: str
    is_smaller: bool = False
    """Than the student."""


def trial_model(recipe: Recipe, machine: Hardware, random_weights: bool, folder: str) -> TrialModel:
    """The student itself if that fits and is wanted, and otherwise random weights, saved in `folder`."""
    from .random_model import save_random_model

    try:
        own = model_config(recipe.base_model)
    except InputError:
        if not random_weights:
            raise
        own = {}
    config = _fitting(own, recipe, machine)
    if config is own and not random_weights:
        return TrialModel(recipe.base_model)
    save_random_model(_language_model(config), folder)
    return TrialModel(folder, config is not own)


def _fitting(config: Mapping[str, Any], recipe: Recipe, machine: Hardware) -> Mapping[str, Any]:
    if not (config and (shape := ModelShape.of(config))):
        return _SMALL
    if not machine.gpus:
        return config if shape.weights <= _MOST_WEIGHTS_ON_A_CPU else _SMALL
    one, work = replace(machine, node_gpus=(1,)), Workload.of_sft(recipe.sft)
    for layers in range(shape.layers, 0, -1):
        shorter = config if layers == shape.layers else _language_model(config, layers)
        with suppress(InputError):
            plan_training("", TrainSettings(), work, ModelShape.of(shorter), one)
            return shorter
    return _SMALL


def _language_model(config: Mapping[str, Any], layers: int | None = None) -> dict[str, Any]:
    """Without other towers or quantization, and with only its first `layers`."""
    sizes = dict(config.get("text_config") or config)
    sizes.pop("quantization_config", None)
    if kinds := sizes.get("layer_types"):
        sizes["layer_types"] = kinds[:layers]
    return sizes | ({"num_hidden_layers": layers} if layers else {})
