"""How far test texts lie from training texts under each kind of fold, by sentence embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...agents.errors import InputError, first_line
from ...runtime.engines.model_files import local_model
from ..stats import Array, Bootstrap, Statistic, ratio
from .corpus import Corpus
from .results import FoldDistances
from .validation import run_folds

_BATCH = 32


def fold_distances(corpus: Corpus, unit_vectors: Array) -> FoldDistances:
    """The mean cosine distance from a text to the nearest one that its classifier was trained on."""
    bootstrap = Bootstrap(int(corpus.question.max() + 1))

    def distance(fold: Array | None) -> Statistic:
        nearest = np.full(len(unit_vectors), np.nan)
        for index in np.unique(fold) if fold is not None else ():
            inside = fold == index
            nearest[inside] = 1 - (unit_vectors[inside] @ unit_vectors[~inside].T).max(axis=1)
        sums = np.bincount(corpus.question, nearest), np.bincount(corpus.question)
        return Statistic.of(ratio(*map(bootstrap.sum, sums)))

    return FoldDistances(question_disjoint=distance(corpus.fold), run_disjoint=distance(run_folds(corpus)))


def embed(texts: Sequence[str], name: str) -> Array:
    """Unit vectors: the mean of an encoder's last states, as sentence-transformers pools them."""
    import torch
    from transformers import AutoModel, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        model: Any = AutoModel.from_pretrained(folder := local_model(name), use_safetensors=True)
        tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load fingerprint.embedder: {first_line(error)}.") from None
    order, sums = np.argsort([len(text) for text in texts]), np.empty((len(texts), model.config.hidden_size))
    for start in range(0, len(texts), _BATCH):
        rows = order[start : start + _BATCH]
        batch = tokenizer([texts[i] for i in rows], padding=True, truncation=True, max_length=256)
        batch.convert_to_tensors("pt")
        with torch.inference_mode():
            sums[rows] = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)
