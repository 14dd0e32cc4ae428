"""Sending curves to TensorBoard and to Weights & Biases, from the driver."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

from ...agents.digest import digest
from ...agents.errors import InputError
from ...runtime.store.folder import Folder
from .curves import Measurements

Log = Callable[[dict[str, float], int], None]


@contextmanager
def trackers(stage: Folder, names: Collection[str]) -> Iterator[Callable[[Measurements], None]]:
    with ExitStack() as stack:
        logs = [stack.enter_context(_TRACKERS[name](stage)) for name in dict.fromkeys(names)]

        def track(row: Measurements) -> None:
            numbers = {k: float(v) for k, v in row.items() if k != "step" and isinstance(v, int | float)}
            for log in logs:
                log(numbers, row["step"])

        yield track


@contextmanager
def _tensorboard(stage: Folder) -> Iterator[Log]:
    from tensorboardX import SummaryWriter

    def log(numbers: dict[str, float], step: int) -> None:
        for name, value in numbers.items():
            writer.add_scalar(name, value, step)

    folder = stage / "tensorboard"
    with tempfile.TemporaryDirectory() as scratch:
        try:
            # An object store cannot append, so it gets the events when the job ends.
            with SummaryWriter(folder.path if folder.is_local else scratch, flush_secs=10) as writer:
                yield log
        finally:
            if not folder.is_local:
                folder.upload(scratch)


@contextmanager
def _wandb(stage: Folder) -> Iterator[Log]:
    try:
        wandb = import_module("wandb")
    except ImportError:
        raise InputError("train.report_to names wandb, which is not installed: install it.") from None
    name = "/".join(stage.path.split("/")[-2:])
    with wandb.init(name=name, id=f"{digest(stage.url):x}", resume="allow") as run:
        yield lambda numbers, step: run.log(numbers, step=step)


_TRACKERS = {"tensorboard": _tensorboard, "wandb": _wandb}
