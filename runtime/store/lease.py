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
from typing import TypedDict

import psutil

from ...agents.errors import InputError, first_line
from ...agents.urls import without_secrets
from ..progress import console
from .folder import Folder

BEAT = 1.0
PATIENCE = 8.0


class Lease(TypedDict):
    machine: str
    pid: int
    beat: int
    released: bool


def _latest(leases: Folder) -> int:
    return max(leases.numbers(), default=0)


def _machine() -> str:
    """Equal where process ids mean the same."""
    return f"{socket.gethostname()} {psutil.Process(1).create_time():.0f}"


def _read(leases: Folder, number: int) -> Lease | None:
    """None for a lease that was given back, or whose process on this machine is gone."""
    try:
        lease = json.loads(leases.read(str(number)))
    except FileNotFoundError:
        return None
    except ValueError:
        return Lease(machine="", pid=0, beat=-1, released=False)  # Created, and not yet written.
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
            return f"process {now['pid']} on {now['machine'].partition(' ')[0]}" if now else None
    return None


@contextmanager
def lease(run: Folder) -> Iterator[None]:
    leases = run / "lease"
    number = _latest(leases) + 1
    me = Lease(machine=_machine(), pid=os.getpid(), beat=0, released=False)
    other = holder(run)
    if other or not leases.create(str(number), json.dumps(me).encode()):
        raise InputError(
            f"{other or 'Another job'} is writing to {run}: wait for it, or choose another --out."
        )
    stop = threading.Event()

    def beat() -> None:
        renewed_at, failed = time.monotonic(), False
        while not stop.wait(BEAT):
            try:
                if _latest(leases) > number:
                    _abandon(f"Another job took over {run} while this one was stalled")
                me["beat"] += 1
                leases.write_json(str(number), me)
                renewed_at, failed = time.monotonic(), False
            except Exception as error:  # Each store has errors of its own.
                if failed and time.monotonic() - renewed_at > PATIENCE - 2 * BEAT:
                    _abandon(
                        f"Another job could take over {run}, which is out of reach ({first_line(error)})"
                    )
                failed = True

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        stop.set()
        heart.join()
        with suppress(Exception):  # A lease that is not given back lapses.
            leases.write_json(str(number), me | {"released": True})


def _abandon(reason: str) -> None:
    console.print(f"{without_secrets(reason)}, so this job stops. The same command resumes.")
    os._exit(1)  # At once: saving on the way out would double the other job's debates.
