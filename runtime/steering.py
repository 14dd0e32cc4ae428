"""What steering is, for every engine: vectors added to the output of decoder layers."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Vector:
    name: str
    layer: int
    """The decoder layer, from 0, whose output the vector was read from and is added to."""
    values: NDArray[np.float32]
    """What a strength of 1 adds."""


@dataclass(frozen=True, eq=False)
class Steering:
    """Vectors with their strengths, for one request."""

    strengths: tuple[tuple[Vector, float], ...]
    all_tokens: bool = False
    """Steer the prompt too, and not only what is generated."""

    def first_position(self, prompt_tokens: int) -> int:
        """The last prompt token is steered too, because its state chooses the first generated one."""
        return 0 if self.all_tokens else prompt_tokens - 1

    @cached_property
    def shifts(self) -> dict[int, NDArray[np.float32]]:
        """The sum to add at each layer."""
        shifts: dict[int, NDArray[np.float32]] = {}
        for vector, strength in self.strengths:
            shifts[vector.layer] = shifts.get(vector.layer, 0) + np.float32(strength) * vector.values
        return shifts

    @cached_property
    def salt(self) -> str:
        """Differs whenever the effect does, so a prefix cache never mixes two steerings."""
        digest = blake2b(digest_size=16)
        for layer, shift in sorted(self.shifts.items()):
            digest.update(layer.to_bytes(4) + shift.tobytes())
        return digest.hexdigest()
