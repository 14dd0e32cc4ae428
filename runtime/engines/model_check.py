"""Whether a model can work at all, judged from its small files, with neither its weights nor torch."""

import json
import re
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers.models.auto.auto_mappings import CONFIG_MAPPING_NAMES

from ...agents.errors import InputError, first_line
from .model_files import without_weights

_GENERATES = re.compile("CausalLM|LMHead|ConditionalGeneration|ImageTextToText")
_OTHER_VOCABULARIES = ("tokenizer.model", "vocab.json", "tekken.json")


def check_model(name: str, vllm: bool = False, chat: bool = True) -> dict[str, Any]:
    """The config of a model that can continue text and, if `chat`, hold a conversation. Any other is refused.

    `vllm` admits architectures that transformers lacks, since vLLM has some of its own.
    """
    with without_weights(name) as (path, has_safetensors):
        folder = Path(path)
        try:
            config = _settings(folder / "config.json")
            fault = _fault_in_model(config, has_safetensors, vllm) or _fault_in_tokenizer(folder, chat)
        except Exception as error:  # tokenizers raises a bare one.
            raise InputError(
                f"The files of the model '{name}' cannot be read: {first_line(error)}."
            ) from None
    if fault:
        raise InputError(f"The model '{name}' {fault}.")
    return config


def processor_template(folder: Path) -> str | None:
    """Older multimodal models keep their chat template where only their processor looks."""
    return _settings(folder / "chat_template.json").get("chat_template")


def _settings(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file.is_file() else {}


def _fault_in_model(config: dict[str, Any], has_safetensors: bool, vllm: bool) -> str | None:
    if not config:
        return "has no config.json: serve a GGUF file behind model.url, and merge an adapter into its model"
    kind, architectures = config.get("model_type"), config.get("architectures")
    if config.get("is_encoder_decoder") or (architectures and not any(map(_GENERATES.search, architectures))):
        return f"is a {(architectures or [kind])[0]}, which does not continue text: choose a chat model"
    if kind not in CONFIG_MAPPING_NAMES and not vllm:
        return (
            f"is of the type '{kind}', which the installed transformers lacks: upgrade transformers, or "
            "serve the model behind model.url"
        )
    if not has_safetensors:
        return "has no model.safetensors, and Moot loads no other weights, since a pickle can run code"
    return None


def _fault_in_tokenizer(folder: Path, chat: bool) -> str | None:
    if (file := folder / "tokenizer.json").is_file():
        Tokenizer.from_file(str(file))
    elif not any((folder / name).is_file() for name in _OTHER_VOCABULARIES):
        return "has no tokenizer.json: save its tokenizer beside it"
    has_template = (
        (folder / "chat_template.jinja").is_file()
        or _settings(folder / "tokenizer_config.json").get("chat_template")
        or processor_template(folder)
    )
    return "has no chat template: choose an instruction-tuned model" if chat and not has_template else None
