"""Copies of a model on Ray, which share out the reading of its states."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from ...agents.errors import InputError
from ...runtime.hosting.actors import ModelActor
from ...runtime.hosting.hardware import Hardware
from ...runtime.hosting.host import Clients, Host
from ...runtime.hosting.placement import place
from .placing import reader_settings


class ReaderActor(ModelActor):
    async def start(self) -> None:
        from .reader import ModelReader  # Keeps torch out of the driver.

        self.reader = ModelReader(self.model.name, self.model.dtype, self.model.tensor_parallel)

    async def read(self, method: str, arguments: tuple[Any, ...]) -> Any:
        return getattr(self.reader, method)(*arguments)


@dataclass(frozen=True)
class ReaderPool:
    host: Host
    key: str

    async def map(self, method: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call a method of `ModelReader` once for each tuple of arguments, on whichever copy is free."""

        async def read(arguments: tuple[Any, ...]) -> Any:
            return await self.host.use(self.key, lambda actor: actor.call("read", method, arguments))

        return await asyncio.gather(*map(read, calls))


@asynccontextmanager
async def readers(
    name: str, useful: int = 1, workers: int | None = None, dtype: str = "auto"
) -> AsyncIterator[ReaderPool]:
    """`workers` copies, or else one for each GPU or node, up to the `useful` number."""
    hardware, model = await Hardware.of_cluster().ready(), reader_settings(name, workers, dtype)
    if workers and 0 < hardware.gpus < workers:
        raise InputError(f"vectors.workers is {workers}, and there are {hardware.gpus:g} GPUs.")
    if not hardware.gpus:
        model = model.planned(replicas=max(1, min(useful, len(hardware.node_cpus))))
    (model,) = place([model], hardware, read=True, most_copies=max(1, useful)).settings
    async with Host(Clients([model]), hardware, actor=ReaderActor) as host:
        yield ReaderPool(host, model.key)
