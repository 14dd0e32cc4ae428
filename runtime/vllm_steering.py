"""Steering a flat batch of tokens from tensors that never move, so that a captured graph can read them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .steering import Steering

KEY = "moot_steering"
"""Where a request's `SamplingParams.extra_args` holds its plan."""


@dataclass(frozen=True, eq=False)
class Plan:
    """One request's steering, whole: workers keep no vectors, so a replaced one cannot be stale."""

    shifts: dict[int, NDArray[np.float32]]
    first_position: int
    salt: str
    """The prefix cache shares blocks only between requests with the same salt."""

    @classmethod
    def of(cls, steering: Steering, prompt_tokens: int) -> Self:
        first = steering.first_position(prompt_tokens)
        # With the position, a follow-up that quotes a steered reply cannot reuse its steered states.
        return cls(steering.shifts, first, f"{steering.salt}-{first}")

    def encode(self) -> list[Any]:
        """Plain values, which vLLM sends to its workers as msgpack."""
        shifts = [[int(layer), shift.astype(np.float32).tobytes()] for layer, shift in self.shifts.items()]
        return [shifts, self.first_position, self.salt]

    @classmethod
    def decode(cls, encoded: Sequence[Any]) -> Self:
        shifts, first, salt = encoded
        return cls({layer: np.frombuffer(data, np.float32) for layer, data in shifts}, first, salt)


class ShiftTable:
    """What each layer adds to each token: `shifts_LSD[layer, slots_T[token]]`.

    A steered request holds a slot while it is in the batch, and slot 0 stays zero for all the others.
    The graph is therefore the same whatever the batch holds, and a step uploads one integer a token.
    """

    def __init__(
        self,
        layers: Sequence[nn.Module],
        width: int,
        max_requests: int,
        max_tokens: int,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self.shifts_LSD = torch.zeros(len(layers), max_requests + 1, width, dtype=dtype, device=device)
        self.slots_T = torch.zeros(max_tokens, dtype=torch.int32, device=device)
        self._slots: dict[Plan, int] = {}
        self._free = list(range(1, max_requests + 1))
        for layer, shifts_SD in zip(layers, self.shifts_LSD, strict=True):
            layer.register_buffer("moot_shifts_SD", shifts_SD, persistent=False)
            layer.register_buffer("moot_slots_T", self.slots_T, persistent=False)
            layer.register_forward_hook(_add_shifts)

    def fill(self, batch: Iterable[tuple[Plan | None, int, int]]) -> None:
        """Prepare one step from each request's plan, tokens already computed and tokens to compute now."""
        spans: dict[Plan, slice] = {}
        end = 0
        for plan, computed, scheduled in batch:
            start, end = end, end + scheduled
            if plan:
                spans[plan] = slice(start + max(0, plan.first_position - computed), end)
        if not spans and not self._slots:
            return
        self._free += [self._slots.pop(plan) for plan in self._slots.keys() - spans.keys()]
        slots_T = np.zeros(len(self.slots_T), np.int32)
        for plan, span in spans.items():
            slots_T[span] = self._slots.get(plan) or self._admit(plan)
        self._upload(self.slots_T, slots_T)

    def _admit(self, plan: Plan) -> int:
        slot = self._slots[plan] = self._free.pop()
        self.shifts_LSD[:, slot].zero_()
        for layer, shift_D in plan.shifts.items():
            self._upload(self.shifts_LSD[layer, slot], shift_D)
        return slot

    @staticmethod
    def _upload(target: Tensor, values: NDArray[Any]) -> None:
        # Fresh pinned memory each time: the copy neither waits for the GPU nor races the next step's values.
        staged = torch.tensor(values, dtype=target.dtype, device="cpu")
        target.copy_(staged.pin_memory() if target.is_cuda else staged, non_blocking=True)


def _add_shifts(layer: Any, _inputs: Any, output: Any) -> Any:
    def shifted(states: Tensor) -> Tensor:
        return states + layer.moot_shifts_SD.index_select(0, layer.moot_slots_T[: states.shape[-2]])

    if isinstance(output, Tensor):
        return shifted(output)
    # Most of vLLM's layers return two parts and leave the sum to the next norm. The residual is whole on
    # every tensor-parallel rank, while the other part may still be waiting for its all-reduce.
    if len(output) > 1 and isinstance(output[1], Tensor):
        return output[0], shifted(output[1]), *output[2:]
    return shifted(output[0]), *output[1:]
