"""Batching for the models whose layers cannot share one row: recurrent, convolutional, with sinks and so on.

Sequences that start together are padded into a group, which steps as in transformers' own `generate`: with
the model's own attention, cache and preparation of inputs.
Shapes: B sequences, T tokens, V vocabulary.
"""

from collections import deque
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.generation.utils import ALL_CACHE_NAMES

from ...steering.hooks import steered
from .batching import rescaled_past
from .generation import Generation

_GROUP_TOKENS = 8192
"""The most prompt tokens, padding included, that one pass reads."""
_PATIENCE = 16
"""The steps that a few sequences wait for others to join them, since each group costs a pass a step."""


class _Group:
    def __init__(self, model: Any, sequences: list[Generation]) -> None:
        self.model, self.sequences = model, sequences
        self._padding = [max(len(s.tokens) for s in sequences) - len(s.tokens) for s in sequences]
        self._cache: dict[str, Any] = {}
        self._takes = signature(model.forward).parameters

    @property
    def width(self) -> int:
        return self._padding[0] + len(self.sequences[0].tokens)

    def keep(self, running: set[Generation]) -> None:
        rows = [row for row, sequence in enumerate(self.sequences) if sequence in running]
        if 0 < len(rows) < len(self.sequences):
            for cache in self._cache.values():
                cache.reorder_cache(torch.tensor(rows, device=self.model.device))
        self.sequences = [self.sequences[row] for row in rows]
        self._padding = [self._padding[row] for row in rows]

    def step(self) -> list[tuple[Generation, Tensor]]:
        inputs = self._inputs()
        count = inputs["input_ids"].shape[1]
        steerings = []
        for row, sequence in enumerate(self.sequences, 1):
            if steering := sequence.request.steering:
                steered_count = min(count, len(sequence.tokens) - sequence.steered_from)
                steerings.append((slice(row * count - steered_count, row * count), steering))
        watched = {layer for sequence in self.sequences for layer in sequence.request.watched}
        with steered(self.model, steerings, watched) as states:
            output = self.model(**inputs, return_dict=True)
        self._cache = {name: output[name] for name in ALL_CACHE_NAMES if name in output}
        for row, sequence in enumerate(self.sequences, 1):
            sequence.read_states(states, row * count - 1)
        return list(zip(self.sequences, output.logits[:, -1], strict=True))

    def _inputs(self) -> dict[str, Any]:
        device = self.model.device
        rows = [[0] * padding + s.tokens for padding, s in zip(self._padding, self.sequences, strict=True)]
        ids_BT = torch.from_numpy(np.array(rows)).to(device)
        positions_BT = (
            torch.arange(ids_BT.shape[1], device=device) - torch.tensor(self._padding, device=device)[:, None]
        )
        optional = {"position_ids": positions_BT.clamp(min=0), "logits_to_keep": 1}
        return self.model.prepare_inputs_for_generation(
            ids_BT,
            next_sequence_length=1 if self._cache else None,
            is_first_iteration=not self._cache,
            attention_mask=(positions_BT >= 0).long(),
            use_cache=True,
            **self._cache,
            **{name: value for name, value in optional.items() if name in self._takes},
        )


class PaddedBatch:
    """Stands in for `Batch`, with no prefix cache. A sequence leaves its group as soon as it ends."""

    def __init__(self, model: Any, size: int) -> None:
        self.model, self.size = model, size
        self.waiting: deque[Generation] = deque()
        self.running: list[Generation] = []
        self._groups: list[_Group] = []
        self._waited, self._rescaled_past = 0, rescaled_past(model.config) or 0

    @torch.inference_mode()
    def step(self) -> list[tuple[Generation, Tensor]]:
        """Run one forward pass for each group. Returns every running sequence, with its logits."""
        for group in self._groups:
            group.keep(set(self.running))
        groups, self._groups = self._groups, []
        for group in filter(lambda group: group.sequences, groups):
            if self._rescaled_past and group.width == self._rescaled_past + 1:
                self._group(group.sequences)  # Its cache is of no use at the new scale.
            else:
                self._groups.append(group)
        self._admit()
        return [ready for group in self._groups for ready in group.step()]

    def retire(self, sequence: Generation) -> None:
        if sequence in self.waiting:
            self.waiting.remove(sequence)
        elif sequence in self.running:
            self.running.remove(sequence)
        if not self.running:
            self._groups.clear()

    def _admit(self) -> None:
        count = min(len(self.waiting), self.size - len(self.running))
        self._waited = self._waited + 1 if count else 0
        if not count or (2 * count < len(self.running) and self._waited < _PATIENCE):
            return
        admitted, self._waited = [self.waiting.popleft() for _ in range(count)], 0
        self.running += admitted
        self._group(admitted)

    def _group(self, sequences: list[Generation]) -> None:
        """Sequences of like length go together, since they waste the least on padding."""
        groups: list[list[Generation]] = []
        for sequence in sorted(sequences, key=lambda sequence: len(sequence.tokens)):
            last, length = groups[-1] if groups else [], len(sequence.tokens)
            fits = last and (len(last) + 1) * length <= _GROUP_TOKENS
            if fits and not len(last[0].tokens) <= self._rescaled_past < length:
                last.append(sequence)
            else:
                groups.append([sequence])
        self._groups += [_Group(self.model, group) for group in groups]
