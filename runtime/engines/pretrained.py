"""Reading a model's folder, the same way for the engines and the trainers."""

import re
from pathlib import Path
from typing import Any

from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer, PreTrainedConfig
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
)

from ...agents.errors import InputError, first_line
from .model_files import without_weights

_GENERATES = re.compile("CausalLM|LMHead|ConditionalGeneration|ImageTextToText")
_CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len", "seq_length", "context_length")
_UNSTATED_CONTEXT = 2**17


def load_tokenizer(folder: str) -> Any:
    """Of the same class whether or not `mistral_common` is installed, whose own takes no new tokens."""
    return AutoTokenizer.from_pretrained(folder, mistral_format=False, trust_remote_code=False)


def model_class(config: Any) -> Any:
    """What loads a model whole. A multimodal wrapper that is given only text acts as its language model."""
    wrapper = config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    return AutoModelForImageTextToText if wrapper else AutoModelForCausalLM


def context_length(config: Any) -> int:
    """The most tokens that a model can hold. A recurrent model states no limit."""
    lengths = (getattr(config.get_text_config(), name, None) for name in _CONTEXT_NAMES)
    return next((length for length in lengths if length and length > 0), _UNSTATED_CONTEXT)


def check_model(name: str, vllm: bool = False) -> None:
    """Refuse a model that cannot hold a conversation, without fetching its weights.

    `vllm` admits architectures that transformers lacks, since vLLM has some of its own.
    """
    with without_weights(name) as (folder, has_safetensors):
        try:
            fault = _fault(folder, has_safetensors, vllm)
        except (OSError, ValueError) as error:
            fault = f"has files that cannot be read: {first_line(error)}"
    if fault:
        raise InputError(f"The model '{name}' {fault}.")


def _fault(folder: str, has_safetensors: bool, vllm: bool) -> str | None:
    if not (Path(folder) / "config.json").is_file():
        return "has no config.json: serve a GGUF file behind model.url, and merge an adapter into its model"
    config, _ = PreTrainedConfig.get_config_dict(folder)
    kind, architectures = config.get("model_type"), config.get("architectures")
    known = kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    if config.get("is_encoder_decoder") or (architectures and not any(map(_GENERATES.search, architectures))):
        return f"is a {(architectures or [kind])[0]}, which does not continue text: choose a chat model"
    if not (known or vllm):
        return (
            f"is of the type '{kind}', which the installed transformers cannot generate text with: "
            "upgrade transformers, or serve the model behind model.url"
        )
    if not has_safetensors:
        return "has no model.safetensors, and Moot loads no other weights, since a pickle can run code"
    if not load_tokenizer(folder).chat_template:
        return "has no chat template: choose an instruction-tuned model"
    return None
