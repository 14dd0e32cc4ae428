"""The hash behind ids, seeds, splits and fingerprints."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import TypeAlias

Plain: TypeAlias = "str | float | Sequence[Plain] | Mapping[str, Plain] | None"
"""Values that are written the same in every version. An object's `repr` changes with its class."""


def digest(*parts: Plain) -> int:
    """A 63-bit hash that is the same in every process."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


def digest_of_set(items: Iterable[Plain]) -> int:
    """The same whatever order the items come in."""
    return sum(map(digest, items)) % 2**63
