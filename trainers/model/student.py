"""The model in training: loading it, giving it tags and an adapter, and saving it as an ordinary model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AddedToken, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from ...agents.debate.transcript import END
from ...agents.errors import InputError, first_line
from ...runtime.engines.model_files import local_model
from ..config import Lora
from .tag_rows import TagRows
from .template import lean_template


@dataclass(frozen=True)
class Student:
    model: Any
    tokenizer: Any

    @classmethod
    def load(
        cls, name: str, lora: Lora, tags: Sequence[str], dtype: torch.dtype, seq2seq: bool = False
    ) -> "Student":
        """The model with a fresh adapter. The rows of `tags` are trained too, and added if they are new."""
        folder, loader = local_model(name), AutoModelForSeq2SeqLM if seq2seq else AutoModelForCausalLM
        try:
            tokenizer: Any = AutoTokenizer.from_pretrained(folder)
            model: Any = loader.from_pretrained(folder, dtype=dtype, use_safetensors=True)
        except (OSError, ValueError) as error:
            kind = "an encoder-decoder" if seq2seq else "a causal language model"
            raise InputError(
                f"Cannot train '{name}' ({first_line(error)}): choose {kind} that transformers loads."
            ) from None
        if not hasattr(model.config, "moot_base_model"):
            model.config.moot_base_model = name
            if not seq2seq:
                tokenizer.chat_template = lean_template(tokenizer)
        if tags:
            _add_tags(model, tokenizer, tags)
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token
        adapter = LoraConfig(
            task_type="SEQ_2_SEQ_LM" if seq2seq else "CAUSAL_LM",
            r=lora.rank,
            lora_alpha=lora.alpha,
            lora_dropout=lora.dropout,
            target_modules="all-linear",
        )
        adapted = get_peft_model(model, adapter) if lora.rank else model
        if tags:
            model.tag_rows = TagRows(model, tokenizer.convert_tokens_to_ids(list(tags)))
        return cls(adapted, tokenizer)

    @property
    def context(self) -> int:
        """The most tokens that the model can attend to."""
        config = self.model.config.get_text_config()
        return getattr(config, "max_position_embeddings", None) or self.tokenizer.model_max_length

    @property
    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    @torch.no_grad()
    def restore(self, weights: dict[str, torch.Tensor]) -> None:
        for name, weight in self.trainable.items():
            weight.copy_(weights[name])

    def save_merged(self, folder: str | Path) -> None:
        """Fold what was trained into the weights, which ends training, and write a transformers folder."""
        model: Any = self.model.merge_and_unload() if isinstance(self.model, PeftModel) else self.model
        if hasattr(model, "tag_rows"):
            model.tag_rows.merge_into(model)
            del model.tag_rows
        model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


@torch.no_grad()
def _add_tags(model: Any, tokenizer: Any, tags: Sequence[str]) -> None:
    known = tokenizer.get_vocab()
    # A tag starts as the mean of its words, and the end tag as the token that ended a reply until now.
    sources = {tag: tokenizer.encode(tag[2:-2], add_special_tokens=False) for tag in tags if tag not in known}
    if END in sources and tokenizer.eos_token_id is not None:
        sources[END] = [tokenizer.eos_token_id]
    tokenizer.add_tokens(
        [AddedToken(tag, special=True, normalized=False) for tag in sources], special_tokens=True
    )
    # Some models keep spare rows, which must not be cut off.
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        for tag, ids in sources.items():
            layer.weight[tokenizer.convert_tokens_to_ids(tag)] = layer.weight[ids].mean(0)
    stops = model.generation_config.eos_token_id
    stops = [tokenizer.convert_tokens_to_ids(END), *(stops if isinstance(stops, list) else [stops])]
    model.generation_config.eos_token_id = [stop for stop in dict.fromkeys(stops) if stop is not None]
