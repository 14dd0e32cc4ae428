"""Starting engines on GPUs that others use too."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import AsyncFileLock

from ...agents.digest import digest
from ..config import ModelSettings
from ..engines.interface import Engine
from ..engines.opening import open_engine
from ..engines.providers.credentials import Credentials

_VISIBLE = "CUDA_VISIBLE_DEVICES"


async def open_in_turn(
    model: ModelSettings, steerable: bool = False, credentials: Credentials | None = None
) -> Engine:
    """Engines that share a GPU start one by one, since vLLM counts all that is allocated meanwhile."""
    if model.url or model.gpu_share == 1:
        return await open_engine(model, steerable, credentials)
    name = f"moot-{os.getuid()}-gpu-{digest(os.environ.get(_VISIBLE, '')):x}.lock"
    async with AsyncFileLock(Path(tempfile.gettempdir(), name)):
        return await open_engine(model, steerable, credentials)


def assign_devices(needs: Sequence[float], gpus: int) -> list[list[str]]:
    """For engines that one process starts, the GPUs of each. They fit, and the largest is first."""
    names = os.environ[_VISIBLE].split(",") if _VISIBLE in os.environ else list(map(str, range(gpus)))
    free, assigned = dict.fromkeys(names[:gpus], 1.0), []
    for need in needs:
        share = min(1, need)
        roomy = sorted((name for name in free if free[name] >= share - 1e-6), key=free.__getitem__)
        assigned.append(roomy[: max(1, int(need))])
        free |= {name: free[name] - share for name in assigned[-1]}
    return assigned


@contextmanager
def on_devices(devices: Sequence[str]) -> Iterator[None]:
    """vLLM's processes that start inside see only these GPUs. With none, nothing changes."""
    before = os.environ.get(_VISIBLE)
    if devices:
        os.environ[_VISIBLE] = ",".join(devices)
    try:
        yield
    finally:
        os.environ.pop(_VISIBLE, None)
        if before is not None:
            os.environ[_VISIBLE] = before
