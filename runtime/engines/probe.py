"""Proof, at start-up, that an engine's steering works on the path that it will serve from."""

import asyncio
from typing import Any

import numpy as np

from ...agents.errors import MootError
from ..steering.vectors import Steering, Vector
from .interface import Request, SteerableEngine, Token


async def probe(engine: SteerableEngine, config: Any) -> None:
    """Refuse to go on unless a vector that drowns the model picks its tokens, and can be projected out."""
    for seed in range(3):  # A vector may happen to pick the end token, which leaves nothing to read.
        if await _obeys(engine, config.get_text_config(), seed):
            return
    raise MootError(
        "A steering vector has no effect on this model: try model.vllm.enforce_eager=true, or another "
        "model.engine."
    )


async def _obeys(engine: SteerableEngine, sizes: Any, seed: int) -> bool:
    values = np.random.default_rng(seed).normal(0, 1000, sizes.hidden_size).astype(np.float32)
    # Some models scale down each layer's output, so the vector goes in near the end.
    last = sizes.num_hidden_layers - 1
    early, late = Vector("early", max(0, last - 1), values), Vector("late", last, values)

    async def tokens(strength: float, *removed: Vector) -> list[Token]:
        # Two tokens, because a prompt and what follows it can run in different compiled graphs.
        steering, found = Steering(((early, strength),), removed=removed), []
        request = Request(
            token_ids=[5, 6, 7], max_tokens=2, temperature=0, steering=steering, readout=[early, late]
        )
        await engine.generate(request, on_token=found.append)
        return found

    up, down, removed = await asyncio.gather(tokens(1), tokens(-1), tokens(1, late))
    if not len(up) == len(down) == 2:
        return False
    moved = all(
        a.id != b.id and a.readout["early"] - b.readout["early"] > 1 for a, b in zip(up, down, strict=True)
    )
    carried = abs(up[0].readout["late"])
    return moved and (last == 0 or all(abs(token.readout["late"]) < 0.1 * carried for token in removed))
