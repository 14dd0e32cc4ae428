"""The stylometric classifier: ridge regression on the marks of style, weighted by their rarity."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from ...agents.errors import InputError
from ..stats import Array
from .features import VERSION, VIEWS, Features, extract, view_of

_PENALTY = 0.25
_FEWEST_QUESTIONS = 3
"""A mark that appears under fewer questions than this is subject matter."""
_ARRAYS = ("keys", "rarity", "weights", "bias")


@dataclass(frozen=True)
class Classifier:
    authors: Sequence[str]
    keys: Array
    rarity: Array
    weights: Array
    """Keys by authors."""
    bias: Array

    @classmethod
    def fit(cls, features: Features, author: Array, question: Array, authors: Sequence[str]) -> Self:
        """`author` and `question` are indices, one for each text."""
        columns = len(features.keys)
        questions = np.bincount(features.by_group(question).indices, minlength=columns)
        kept = np.flatnonzero(questions >= min(_FEWEST_QUESTIONS, len(set(question))))
        keys, present = features.keys[kept], features.present[:, kept]
        rarity = 1 + np.log(len(author) / np.bincount(present.indices, minlength=len(kept)), dtype=np.float32)
        return cls(authors, keys, rarity, *_ridge(_weigh(present, keys, rarity), author, len(authors)))

    def scores(self, features: Features) -> Array:
        """Texts by authors: near 1 for a sure yes and near 0 for a sure no. They are not probabilities."""
        return _weigh(features.under(self.keys), self.keys, self.rarity) @ self.weights + self.bias

    def attribute(self, texts: Sequence[str]) -> list[str]:
        """The likeliest author of each text."""
        return [self.authors[int(i)] for i in self.scores(extract(texts)).argmax(axis=1)] if texts else []

    def save(self, path: str | Path) -> None:
        about = {"moot_fingerprint": str(VERSION), "authors": json.dumps(list(self.authors))}
        Path(path).write_bytes(save({a: np.ascontiguousarray(getattr(self, a)) for a in _ARRAYS}, about))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with safe_open(str(path), "numpy") as file:
                about = file.metadata() or {}
                if about["moot_fingerprint"] != str(VERSION):
                    raise InputError(f"{path} was saved by a Moot with other features: train it again.")
                loaded = cls(json.loads(about["authors"]), *map(file.get_tensor, _ARRAYS))
            keys, authors = len(loaded.keys), len(loaded.authors)
            if [getattr(loaded, a).shape for a in _ARRAYS] != [(keys,), (keys,), (keys, authors), (authors,)]:
                raise ValueError("its arrays do not fit together")
        except OSError as error:
            raise InputError(f"Cannot read the classifier {path}: {error}.") from None
        except (SafetensorError, KeyError, ValueError, TypeError) as error:
            raise InputError(
                f"{path} is not a classifier from `moot fingerprint --save` ({error})."
            ) from None
        return loaded


def _weigh(present: sparse.csr_array, keys: Array, rarity: Array) -> sparse.csr_array:
    """Scale each view of each text to a fixed length, so that a view with many keys drowns no other."""
    values = present.data * rarity[present.indices]
    view = view_of(keys)[present.indices]
    part = np.repeat(np.arange(len(present.indptr) - 1), np.diff(present.indptr)) * len(VIEWS) + view
    shares = np.array(list(VIEWS.values())) / sum(VIEWS.values())
    values *= np.sqrt(shares[view] / np.bincount(part, values**2).clip(min=1e-9)[part])
    return sparse.csr_array((values, present.indices, present.indptr), shape=present.shape)


def _ridge(texts: sparse.csr_array, author: Array, authors: int) -> tuple[Array, Array]:
    """Weights and bias, from the dual problem by conjugate gradients, whose cost is linear in the texts."""
    targets = np.eye(authors, dtype=np.float32)[author] - np.float32(1 / authors)
    # An author with many texts is penalised more for each, so that all authors weigh the same.
    counts = np.bincount(author)
    penalty = (_PENALTY * counts[author] / counts[counts > 0].mean()).astype(np.float32)[:, None]

    def times(flat: Array) -> Array:
        dual = flat.reshape(targets.shape)
        return (texts @ (texts.T @ dual) + dual.sum(axis=0) + penalty * dual).ravel()

    system = LinearOperator((targets.size, targets.size), times, dtype=np.float32)  # pyright: ignore
    dual = cg(system, targets.ravel(), rtol=1e-2, maxiter=300)[0].reshape(targets.shape)
    return texts.T @ dual, dual.sum(axis=0) + np.float32(1 / authors)
