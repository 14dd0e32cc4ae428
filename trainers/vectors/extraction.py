"""Steering vectors: the mean difference in a model's state across contrasts.

Shapes: N contrasts, L layers, D width.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...agents.errors import InputError
from ...runtime.steering.files import save_vector
from ...runtime.steering.vectors import Values, Vector
from ...runtime.store.folder import Folder
from ..config import VectorSettings
from .contrasts import Contrasts
from .readers import Readers, readers

_CHUNK = 32
_CANDIDATES = 8


def extract_vectors(
    groups: Sequence[Contrasts], model: str, settings: VectorSettings, stage: Folder
) -> dict[str, Any]:
    """Save a vector for each name in `stage`. Those of one group share a layer."""
    contrasts = sum(len(each) for group in groups for each in group.values())
    found = {}
    with readers(model, -(-contrasts // (4 * _CHUNK)), settings.workers) as team:
        ((depth, base),) = team.map("about", [()])
        layers = _layers(settings.layer, depth)
        for group in groups:
            vectors, separations = _group_vectors(team, group, layers, settings)
            for vector in vectors:
                save_vector(stage, vector, base)
                found[vector.name] = {
                    "layer": vector.layer,
                    "length": float(np.linalg.norm(vector.values)),
                    "contrasts": len(group[vector.name]),
                    "separation": dict(zip(map(str, layers), separations[vector.name].tolist(), strict=True)),
                }
    return {"vectors": found}


def separation(differences_NLD: Values) -> Values:
    """For each layer, the mean over the spread of contrasts along a vector made from the other half."""
    if len(differences_NLD) < 4:
        return np.zeros(differences_NLD.shape[1], np.float32)
    halves, along = (differences_NLD[::2], differences_NLD[1::2]), []
    for known_NLD, held_out_NLD in (halves, halves[::-1]):
        vector_LD = known_NLD.mean(0)
        along.append((held_out_NLD * vector_LD).sum(-1) / (np.linalg.norm(vector_LD, axis=-1) + 1e-12))
    along_NL = np.concatenate(along)
    return along_NL.mean(0) / (along_NL.std(0, ddof=1) + 1e-6)


def _layers(chosen: int | None, depth: int) -> list[int]:
    """The first and last layers separate texts by their mere words, and steer badly."""
    if chosen is None:
        return np.unique(np.linspace(depth / 4, depth * 2 / 3, _CANDIDATES).astype(int)).tolist()
    if chosen >= depth:
        raise InputError(f"vectors.layer is {chosen}, and the model's layers are 0 to {depth - 1}.")
    return [chosen]


def _group_vectors(
    team: Readers, group: Contrasts, layers: list[int], settings: VectorSettings
) -> tuple[list[Vector], dict[str, Values]]:
    means, away, separations = {}, {}, {}
    for name, contrasts in group.items():
        chunks = [contrasts[start : start + _CHUNK] for start in range(0, len(contrasts), _CHUNK)]
        read = team.map("differences", [(chunk, layers, settings.pooling) for chunk in chunks])
        differences_NLD = np.concatenate([differences for differences, _ in read])
        means[name], separations[name] = differences_NLD.mean(0), separation(differences_NLD)
        away[name] = np.sum([total_LD for _, total_LD in read], axis=0) / len(contrasts)
        if not means[name].any():
            raise InputError(f"The texts behind '{name}' do not differ, so they give no vector.")
    scores = np.sum(list(separations.values()), axis=0)
    best = max(range(len(layers)), key=lambda index: (scores[index], -abs(index - len(layers) // 2)))
    tuning = settings.tuning_steps, settings.tune_negative
    calls = [(means[name][best], layers[best], each, *tuning) for name, each in group.items()]
    vectors = [
        Vector(name, layers[best], values, Vector(name, 0, values).read(away[name][best]))
        for name, values in zip(group, team.map("tuned", calls), strict=True)
    ]
    return vectors, separations
