"""Steering vectors: the mean difference in a model's state across contrasts.

Shapes: N contrasts, L layers, D width.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from ...agents.errors import InputError
from ...runtime.blocking import wait_for
from ...runtime.ray_session import ray_session
from ...runtime.steering.files import save_vector
from ...runtime.steering.vectors import Values, Vector
from ...runtime.store.folder import Folder
from ..config import VectorSettings
from .contrasts import Contrasts

if TYPE_CHECKING:
    from .readers import ReaderPool

_CHUNK = 32
_CANDIDATES = 8


class VectorSummary(TypedDict):
    layer: int
    length: float
    contrasts: int
    separation: dict[str, float]
    """By the layer that was tried."""


def extract_vectors(
    groups: Sequence[Contrasts], model: str, settings: VectorSettings, stage: Folder
) -> dict[str, VectorSummary]:
    """Save a vector for each name in `stage`. Those of one group share a layer."""
    for name, contrasts in (item for group in groups for item in group.items()):
        if not any(contrast.differs for contrast in contrasts):
            raise InputError(f"The texts behind '{name}' do not differ, so they give no vector.")
    if not groups:
        return {}
    with ray_session():
        return wait_for(_extract(groups, model, settings, stage))


async def _extract(
    groups: Sequence[Contrasts], model: str, settings: VectorSettings, stage: Folder
) -> dict[str, VectorSummary]:
    from .readers import readers

    contrasts = sum(len(each) for group in groups for each in group.values())
    found = {}
    async with readers(model, -(-contrasts // (4 * _CHUNK)), settings.workers) as pool:
        ((depth, base),) = await pool.map("about", [()])
        layers = _layers(settings.layer, depth)
        for group in groups:
            vectors, separations = await _group_vectors(pool, group, layers, settings)
            for vector in vectors:
                save_vector(stage, vector, base)
                found[vector.name] = VectorSummary(
                    layer=vector.layer,
                    length=float(np.linalg.norm(vector.values)),
                    contrasts=len(group[vector.name]),
                    separation=dict(zip(map(str, layers), separations[vector.name].tolist(), strict=True)),
                )
    return found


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


async def _group_vectors(
    pool: "ReaderPool", group: Contrasts, layers: list[int], settings: VectorSettings
) -> tuple[list[Vector], dict[str, Values]]:
    means, away, separations = {}, {}, {}
    for name, contrasts in group.items():
        chunks = [contrasts[start : start + _CHUNK] for start in range(0, len(contrasts), _CHUNK)]
        read = await pool.map("differences", [(chunk, layers, settings.pooling) for chunk in chunks])
        differences_NLD = np.concatenate([differences for differences, _ in read])
        means[name], separations[name] = differences_NLD.mean(0), separation(differences_NLD)
        away[name] = np.sum([total_LD for _, total_LD in read], axis=0) / len(contrasts)
        if not means[name].any():
            raise InputError(f"The differences behind '{name}' cancel out, so they give no vector.")
    scores = np.sum(list(separations.values()), axis=0)
    best = max(range(len(layers)), key=lambda index: (scores[index], -abs(index - len(layers) // 2)))
    tuning = settings.tuning_steps, settings.tune_negative
    calls = [(means[name][best], layers[best], each, *tuning) for name, each in group.items()]
    vectors = [
        Vector(name, layers[best], values, Vector(name, 0, values).read(away[name][best]))
        for name, values in zip(group, await pool.map("tuned", calls), strict=True)
    ]
    return vectors, separations
