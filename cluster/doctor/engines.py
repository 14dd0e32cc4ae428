"""Starting models as a stage would, and timing a batch on each."""

import asyncio
import time
from collections.abc import Collection, Sequence

from ...agents.debate.chat import user
from ...agents.wording import counted
from ...runtime.config import ModelSettings
from ...runtime.engines.interface import Engine, Request
from ...runtime.hosting.hardware import Hardware
from ...runtime.hosting.host import Clients, Host
from .findings import Finding

_ON_A_GPU, _ELSEWHERE = (64, 128), (4, 16)
"""The requests for each replica, and the tokens of each."""


async def try_engines(
    models: Sequence[ModelSettings], hardware: Hardware | None, steered: Collection[str], gpu: bool
) -> Finding:
    """The speed is that of the slowest model, over its replicas. A steered one probes itself on starting."""
    speeds, parts = [], []
    async with Host(Clients(models), hardware, steered) as host:
        for key, model in host.clients.models.items():
            pool, (count, tokens) = host.pools[key], _ON_A_GPU if gpu and not model.url else _ELSEWHERE
            await pool.started()
            await _batch(host.engines[key], 1, 2)
            speeds.append(await _batch(host.engines[key], count * len(pool.members), tokens))
            copies = counted(len(pool.members), "URL" if model.url else "replica")
            parts.append(f"{model.name} on {copies}{', and steering works' if key in steered else ''}")
    return Finding("; ".join(parts), min(speeds))


async def _batch(engine: Engine, count: int, tokens: int) -> float:
    """Tokens a second."""
    started = time.monotonic()
    requests = (Request([user(f"Count up from {number}.")], max_tokens=tokens) for number in range(count))
    replies = await asyncio.gather(*map(engine.generate, requests))
    return sum(reply.completion_tokens for reply in replies) / (time.monotonic() - started)
