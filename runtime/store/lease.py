"""One writer for each run folder, on storage that has no locks.

A writer creates `lease/N` for the next N, which only one can do, and then keeps rewriting it. A newcomer
watches the latest lease, and takes over only when it has stopped changing. No two clocks are compared.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from ...agents.errors import InputError
from ..progress import console
from .folder import Folder

BEAT = 1.0
PATIENCE = 8.0


def _latest(leases: Folder) -> int:
    return max(leases.numbers(), default=0)


def _machine() -> str:
    """Equal where process ids mean the same."""
    return f"{socket.gethostname()} {psutil.Process(1).create_time():.0f}"


def _read(leases: Folder, number: int) -> dict[str, Any] | None:
    """None for a lease that was given back, or whose process on this machine is gone."""
    try:
        lease = json.loads(leases.read(str(number)))
    except FileNotFoundError:
        return None
    except ValueError:
        return {}  # Created, and not yet written.
    gone = lease["released"] or (lease["machine"] == _machine() and not psutil.pid_exists(lease["pid"]))
    return None if gone else lease


def holder(run: Folder, patience: float = PATIENCE) -> str | None:
    """Who is writing to a run, if anybody. This can take `patience` seconds after a writer has died."""
    leases = run / "lease"
    number = _latest(leases)
    first, deadline = _read(leases, number), time.monotonic() + patience
    while first is not None and time.monotonic() < deadline:
        time.sleep(BEAT / 4)
        if (now := _read(leases, number)) != first:
            return now and f"process {now['pid']} on {now['machine'].split()[0]}"  # pyright: ignore[reportReturnType]
    return None


@contextmanager
def lease(run: Folder) -> Iterator[None]:
    leases = run / "lease"
    number = _latest(leases) + 1
    me = {"machine": _machine(), "pid": os.getpid(), "beat": 0, "released": False}
    other = holder(run)
    if other or not leases.create(str(number), json.dumps(me).encode()):
        raise InputError(
            f"{other or 'Another job'} is writing to {run}: wait for it, or choose another --out."
        )
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(BEAT):
            with suppress(OSError):  # Storage that stays down stops the run when it next saves.
                if _latest(leases) > number:
                    console.print(
                        f"Another job took over {run} while this one was stalled, so this one stops."
                    )
                    os._exit(1)  # At once: saving on the way out would double the other job's debates.
                me["beat"] += 1
                leases.write_json(str(number), me)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        stop.set()
        heart.join()
        with suppress(OSError):
            leases.write_json(str(number), me | {"released": True})
