"""Ending actors, as a lost node would."""

from contextlib import suppress

import psutil


def kill(actor):
    """Among this process's own Ray."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(f"ray::{actor}"):
                process.kill()
                found.append(process)
    assert found
