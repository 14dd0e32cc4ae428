"""A T5 that was fine-tuned to name authors."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.utils import logging

from ....agents.errors import InputError
from ....runtime.engines.model_files import local_model

_BATCH = 16


def letter_ids(tokenizer: Any) -> list[int]:
    """The token that stands for each author. Names would share tokens, and take several steps to tell."""
    return [tokenizer.encode(letter, add_special_tokens=False)[-1] for letter in ascii_uppercase]


class T5Classifier:
    def __init__(self, name: str) -> None:
        folder = local_model(name)
        if not hasattr(AutoConfig.from_pretrained(folder), "moot_authors"):
            raise InputError(f"{name} is not a classifier from `moot fingerprint --t5`.")
        logging.disable_progress_bar()
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model: Any = AutoModelForSeq2SeqLM.from_pretrained(folder, use_safetensors=True).to(device)
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        self.authors: list[str] = self.model.config.moot_authors

    @torch.inference_mode()
    def guesses(self, inputs: Sequence[str]) -> list[int]:
        """For each `t5_input`, the index of its likeliest author."""
        config, letters = self.model.config, letter_ids(self.tokenizer)[: len(self.authors)]
        guesses = []
        for start in range(0, len(inputs), _BATCH):
            batch = self.tokenizer(
                list(inputs[start : start + _BATCH]),
                padding=True,
                truncation=True,
                max_length=config.moot_max_tokens,
                return_tensors="pt",
            ).to(self.model.device)
            opening = torch.full_like(batch["input_ids"][:, :1], config.decoder_start_token_id)
            logits = self.model(**batch, decoder_input_ids=opening).logits
            guesses += logits[:, 0, letters].argmax(1).tolist()
        return guesses
