"""Too little memory or disk, which every library reports in its own way, as a sentence with the fix."""

import re
from contextlib import suppress

import psutil
from huggingface_hub import get_local_safetensors_metadata
from huggingface_hub.errors import NotASafetensorsRepoError, SafetensorsParsingError

from ..agents.errors import InputError, MootError

LESS_MEMORY = "use a smaller model, lower model.concurrency or model.replicas, or move to a larger machine"
_DISK = re.compile("No space left on device|Disk quota exceeded|Not enough free disk space")
_MEMORY = re.compile(r"MemoryError|(?:out of|low on|can't allocate|cannot allocate) memory", re.IGNORECASE)


def shortage(report: str, less_memory: str = LESS_MEMORY) -> MootError | None:
    """The error to show for a traceback or a message, if it tells of a shortage."""
    if _DISK.search(report):
        return MootError("The disk is full: free some space, and the same command resumes.")
    return InputError(f"There is too little memory: {less_memory}.") if _MEMORY.search(report) else None


def require_memory(folder: str, bytes_a_weight: int) -> None:
    """Refuse a model that cannot fit, before the system starts to kill processes."""
    # The loader gives a better account of weights that are missing or damaged.
    with suppress(OSError, NotASafetensorsRepoError, SafetensorsParsingError):
        weights = sum(get_local_safetensors_metadata(folder).parameter_count.values())
        needed, present = weights * bytes_a_weight, psutil.virtual_memory().total
        if needed > present:
            raise InputError(
                f"The model's weights need {needed / 1e9:,.0f} GB of memory and this machine has "
                f"{present / 1e9:,.0f}: use a smaller model, a larger machine, or a server behind model.url."
            )
