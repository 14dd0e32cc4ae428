"""Reading a model's folder, the same way for the engines and the trainers."""

from pathlib import Path
from typing import Any

from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
)

from .model_check import processor_template

_CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len", "seq_length", "context_length")
_UNSTATED_CONTEXT = 2**17


def load_tokenizer(folder: str) -> Any:
    """Of the same class whether or not `mistral_common` is installed, whose own takes no new tokens."""
    tokenizer: Any = AutoTokenizer.from_pretrained(folder, mistral_format=False, trust_remote_code=False)
    tokenizer.chat_template = tokenizer.chat_template or processor_template(Path(folder))
    return tokenizer


def model_class(config: Any) -> Any:
    """What loads a model whole. A multimodal wrapper that is given only text acts as its language model."""
    wrapper = config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    return AutoModelForImageTextToText if wrapper else AutoModelForCausalLM


def context_length(config: Any) -> int:
    """The most tokens that a model can hold. A recurrent model states no limit."""
    lengths = (getattr(config.get_text_config(), name, None) for name in _CONTEXT_NAMES)
    return next((length for length in lengths if length and length > 0), _UNSTATED_CONTEXT)
