"""The hash behind ids, seeds, splits and fingerprints."""

from hashlib import blake2b


def digest(*parts: object) -> int:
    """A 63-bit hash that is the same in every process, for ids, seeds and splits."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1
