"""Continuous batching for a transformers model, with a prefix cache.

Every step lays the new tokens of all running sequences in one row, with no padding. The model's own
layers run on that row, and only attention, which is registered here, looks at one sequence at a time.
Shapes: T tokens, H heads, D head size, L layers, V vocabulary.
"""

from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from ...steering.hooks import steered
from .generation import Generation

ATTENTION = "moot_sequences"
_STEP_TOKENS = 1024
_KV_BYTES = 3 * 2**30
_CACHE_BYTES = 2**29
_CACHE_SEQUENCES = 256
_NOT_PLAIN = (
    "attn_logit_softcapping",
    "attention_chunk_size",
    "kv_lora_rank",
    "num_kv_shared_layers",
    "global_head_dim",
    "per_layer_config",
    "conv_kernel",
    "mamba_d_conv",
    "alibi",
    "use_sliding_window",  # Some of these models keep their window in the mask alone.
)


class _Span:
    """One sequence's place in a step's row, with views of its cache made once for all layers."""

    def __init__(self, sequence: Generation, start: int, count: int) -> None:
        self.sequence, self.start, self.count = sequence, start, count
        self.end = sequence.computed + count
        kv_L2HTD = sequence.kv_L2HTD[..., : self.end, :]
        self.new = kv_L2HTD[..., sequence.computed :, :].unbind()
        self.keys, self.values = kv_L2HTD[:, :1].unbind(), kv_L2HTD[:, 1:].unbind()


def causal_mask(queries: int, keys: int, window: int | None, device: torch.device) -> Tensor:
    """Which of `keys` positions each of the last `queries` may attend to."""
    positions = torch.arange(keys, device=device)
    distance = positions[-queries:, None] - positions
    return (distance >= 0) & (distance < (window or keys))


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: Any, **options: Any
) -> tuple[Tensor, None]:
    layer, scale, window = module.layer_idx, options.get("scaling"), options.get("sliding_window")
    spans: list[_Span] = options["spans"]
    counts = [span.count for span in spans]
    _, heads, _, width = query.shape
    # Query heads that share a key head stand in for tokens, so the cache is read once for them all.
    grouped_THGD = query[0].transpose(0, 1).reshape(-1, key.shape[1], heads // key.shape[1], width)
    outputs = []
    for span, new, rows in zip(
        spans, torch.cat([key, value]).split(counts, dim=2), grouped_THGD.split(counts), strict=True
    ):
        span.new[layer].copy_(new)
        keys, values = span.keys[layer], span.values[layer]
        if span.count == 1 and span.end <= (window or span.end):
            outputs.append(scaled_dot_product_attention(rows, keys, values, scale=scale))
            continue
        mask = causal_mask(span.count, span.end, window, query.device)
        output = scaled_dot_product_attention(
            query.narrow(2, span.start, span.count), keys, values, mask, scale=scale, enable_gqa=True
        )
        outputs.append(output[0].transpose(0, 1).reshape(rows.shape))
    return torch.cat(outputs).reshape(1, -1, heads, width), None


AttentionInterface.register(ATTENTION, _attention)


def unsupported(config: Any) -> bool:
    """Whether a config has anything but plain attention in every layer."""
    settings = config.to_dict()
    layers = set(settings.get("layer_types") or ()) - {"full_attention", "sliding_attention"}
    return bool(layers or any(map(settings.get, _NOT_PLAIN)))


def rescaled_past(config: Any) -> int | None:
    """The length past which a model, such as Phi, encodes every position of a whole batch differently."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else None


def takes_attention(model: Any) -> bool:
    """Whether a loaded model's attention can be replaced by one of Moot's, as far as its settings tell."""
    sinks = any(name.endswith("sinks") for name, _ in model.named_parameters())
    special = sinks or unsupported(model.config.get_text_config()) or rescaled_past(model.config)
    return model.is_backend_compatible() and not special


class Batch:
    """Sequences wait, run a step at a time, and then serve as cached prefixes until memory is short."""

    def __init__(self, model: Any, size: int) -> None:
        self.model, self.size = model, size
        self.waiting: deque[Generation] = deque()
        self.running: list[Generation] = []
        self.cached: list[Generation] = []
        config = model.config.get_text_config()
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self._shape = (config.num_hidden_layers, 2, heads, width)
        self._token_bytes = int(np.prod(self._shape)) * model.dtype.itemsize

    @torch.inference_mode()
    def step(self) -> list[tuple[Generation, Tensor]]:
        """Run one forward pass. Returns the sequences that are ready for a token, with their logits."""
        self._admit()
        spans: list[_Span] = []
        tokens, positions, steerings = [], [], []
        for sequence in self.running:
            new = sequence.tokens[sequence.computed :][: max(1, _STEP_TOKENS - len(tokens))]
            spans.append(_Span(sequence, len(tokens), len(new)))
            if steering := sequence.request.steering:
                first = len(tokens) + max(0, sequence.steered_from - sequence.computed)
                steerings.append((slice(first, len(tokens) + len(new)), steering))
            tokens += new
            positions += range(sequence.computed, spans[-1].end)
        ready = [span for span in spans if span.end == len(span.sequence.tokens)]
        device = self.model.device
        watched = {layer for span in ready for layer in span.sequence.request.watched}
        with steered(self.model, steerings, watched) as states:
            logits_TV = self.model(
                input_ids=torch.tensor([tokens], device=device),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(
                    [span.start + span.count - 1 for span in ready], dtype=torch.long
                ),
                use_cache=False,
                spans=spans,
            ).logits[0]
        for span in spans:
            span.sequence.computed = span.end
        for span in ready:
            span.sequence.read_states(states, span.start + span.count - 1)
        return [(span.sequence, logits_V) for span, logits_V in zip(ready, logits_TV, strict=True)]

    def retire(self, sequence: Generation) -> None:
        if sequence in self.waiting:
            self.waiting.remove(sequence)
        elif sequence in self.running:
            self.running.remove(sequence)
            self.cached.append(sequence)
            while (
                len(self.cached) > _CACHE_SEQUENCES
                or sum(s.computed for s in self.cached) * self._token_bytes > _CACHE_BYTES
            ):
                self.cached.pop(0)

    def _admit(self) -> None:
        pending = sum(len(s.tokens) - s.computed for s in self.running)
        for sequence in list(self.waiting):
            reserved = (sequence.limit + sum(s.limit for s in self.running)) * self._token_bytes
            full = len(self.running) >= self.size or pending >= _STEP_TOKENS or reserved > _KV_BYTES
            if self.running and full:
                return
            shared = [(sequence.shared_with(other), other) for other in self.cached + self.running]
            reusable, source = max(
                ((min(length, other.computed), other) for length, other in shared),
                key=lambda pair: pair[0],
                default=(0, sequence),
            )
            if any(length > reusable + 16 and other in self.running for length, other in shared):
                continue  # Another sequence is about to compute this prefix, so wait and copy it.
            layers, pair, heads, width = self._shape
            sequence.kv_L2HTD = torch.empty(
                (layers, pair, heads, sequence.limit, width), dtype=self.model.dtype, device=self.model.device
            )
            sequence.kv_L2HTD[..., :reusable, :] = source.kv_L2HTD[..., :reusable, :]
            sequence.computed = reusable
            pending += len(sequence.tokens) - reusable
            self.waiting.remove(sequence)
            self.running.append(sequence)
