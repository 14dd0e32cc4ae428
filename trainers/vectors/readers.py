"""Copies of a model on Ray workers, which share out the reading."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from ...agents.errors import InputError, MootError
from ...runtime.blocking import wait_for
from ...runtime.ray_session import cluster_has_gpu, cpus_each, node_cpus, ray_session


@dataclass(frozen=True)
class Readers:
    actors: Sequence[Any]

    def map(self, method: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call a method of `Reader` once for each tuple of arguments, dealt round the workers."""
        from ray.exceptions import RayError

        from ...runtime.hosting.actors import result

        async def gather() -> list[Any]:
            dealt = zip(cycle(self.actors), calls, strict=False)
            return await asyncio.gather(*(result(actor.call.remote(method, *call)) for actor, call in dealt))

        try:
            return wait_for(gather())
        except RayError:
            raise MootError("Ray lost a worker, perhaps for want of memory: run the command again.") from None


class _Worker:
    """Keeps torch out of the driver."""

    def __init__(self) -> None:
        from .reader import Reader

        self.reader = Reader()

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self.reader, method)(*arguments)


@contextmanager
def readers(
    model: str, useful: int = 1, workers: int | None = None, dtype: str = "auto"
) -> Iterator[Readers]:
    """`workers` copies, or else one for each GPU or node, up to the `useful` number."""
    with ray_session():
        import ray

        nodes, gpus = node_cpus(), int(ray.cluster_resources().get("GPU", 0))
        count = workers or min(useful, gpus or len(nodes))
        if cluster_has_gpu() and count > gpus:
            raise InputError(f"vectors.workers is {count}, and there are {gpus} GPUs.")
        resources: dict[str, Any] = {"num_gpus": 1} if gpus else {"num_cpus": cpus_each(count)}
        team = Readers([ray.remote(**resources)(_Worker).remote() for _ in range(count)])
        try:
            team.map("open", [(model, dtype)] * count)
            yield team
        finally:
            for actor in team.actors:
                ray.kill(actor)
