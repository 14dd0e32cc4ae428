"""Too little memory or disk, which every library reports in its own way, as a sentence with the fix."""

import re

from ..agents.errors import InputError, MootError

LESS_MEMORY = "use a smaller model, lower model.concurrency or model.replicas, or move to a larger machine"
_DISK = re.compile("No space left on device|Disk quota exceeded|Not enough free disk space")
_MEMORY = re.compile(r"MemoryError|(?:out of|low on|can't allocate|cannot allocate) memory", re.IGNORECASE)


def shortage(error: Exception | str, less_memory: str = LESS_MEMORY) -> MootError | None:
    """The error to show for an exception or a traceback, if it tells of a shortage."""
    report = f"{type(error).__name__}: {error}"
    if _DISK.search(report):
        return MootError("The disk is full: free some space, and the same command resumes.")
    return InputError(f"There is too little memory: {less_memory}.") if _MEMORY.search(report) else None
