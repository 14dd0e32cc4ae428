"""One sequence while it is generated. Shapes: L layers, H heads, T tokens, D head size."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ...steering.vectors import Values
from ..interface import Request


@dataclass(eq=False)
class Generation:
    request: Request
    tokens: list[int]
    limit: int
    """The length at which generation is cut."""
    computed: int = 0
    """How many tokens have their keys and values in `kv_L2HTD`."""
    kv_L2HTD: Tensor = field(default_factory=lambda: torch.empty(0))
    states: dict[int, Values] = field(default_factory=dict)
    """The output of the layers that the request watches, at the last computed token."""

    def __post_init__(self) -> None:
        self.prompt_tokens = len(self.tokens)
        steering = self.request.steering
        seed = self.request.preferred_seed if self.request.seed is None else self.request.seed
        self.steered_from = steering.first_position(self.prompt_tokens) if steering else self.limit
        self.random = np.random.default_rng(None if seed is None else seed % 2**64)
        # What each position's keys and values depend on: its token, and any steering there.
        self.marks = np.zeros(self.limit, np.int64)
        self.marks[self.steered_from :] = int(steering.salt[:10], 16) << 22 if steering else 0
        self.marks[: self.prompt_tokens] += self.tokens

    def append(self, token: int) -> None:
        self.marks[len(self.tokens)] += token
        self.tokens.append(token)

    def read_states(self, states: Mapping[int, Tensor], row: int) -> None:
        self.states = {layer: states[layer][row].float().cpu().numpy() for layer in self.request.watched}

    def shared_with(self, other: "Generation") -> int:
        """The length of the common prefix, short of the last token, which must run to give logits."""
        length = min(len(self.tokens) - 1, len(other.tokens))
        differing = np.flatnonzero(self.marks[:length] != other.marks[:length])
        return int(differing[0]) if len(differing) else length
