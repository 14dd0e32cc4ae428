"""What kind of GPU a machine has, asked of its driver, with no torch."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

_QUERY = ["nvidia-smi", "--query-gpu=index,uuid,memory.total,compute_cap", "--format=csv,noheader,nounits"]


@dataclass(frozen=True)
class Card:
    gb: float
    """As on its label, which counts in units of 2^30 bytes."""
    has_bfloat16: bool = True

    @property
    def room(self) -> float:
        """The bytes for tensors. The other 7% are left for CUDA itself and for gaps between tensors."""
        return self.gb * 1e9

    def vllm_room(self, share: float = 1) -> float:
        return 0.9 * share * self.gb * 2**30


def local_cards(visible_only: bool = True) -> list[Card]:
    """Empty where there is no NVIDIA driver to ask."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") if visible_only else None
    try:
        listed = subprocess.run(_QUERY, capture_output=True, text=True, timeout=60, check=True).stdout
        rows = (line.split(", ") for line in listed.splitlines())
        return [
            Card(int(mebibytes) / 1024, float(capability) >= 8)
            for index, uuid, mebibytes, capability in rows
            if visible is None or {index, uuid} & set(visible.split(","))
        ]
    except (OSError, subprocess.SubprocessError, ValueError):
        return []


def weakest(cards: Iterable[Card]) -> Card | None:
    """Work may land on any GPU of a cluster, so it is planned for this one."""
    cards = list(cards)
    return Card(min(c.gb for c in cards), all(c.has_bfloat16 for c in cards)) if cards else None
