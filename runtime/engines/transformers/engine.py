"""The embedded engine for a CPU: any transformers decoder, batched across all callers."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor
from transformers import AutoConfig
from transformers.utils import logging

from ....agents.errors import InputError, first_line
from ..bfloat16 import has_bfloat16
from ..embedded import EmbeddedEngine
from ..interface import Request
from ..json_guide import JsonGuide
from ..model_files import require_memory
from ..pretrained import context_length, load_tokenizer, model_class
from ..tokens import Drawn
from .choosing import batch_for
from .generation import Generation
from .packed_linear import pack_linear_layers
from .sampling import logprobs_of, sample, sample_json


def load_model(path: str, dtype: str = "auto", **options: Any) -> tuple[Any, Any]:
    """A model for inference on this process's device, and its tokenizer."""
    logging.disable_progress_bar()
    gpu = torch.cuda.is_available()
    if not gpu:
        if dtype == "auto" or (dtype == "bfloat16" and not has_bfloat16(gpu)):
            dtype = "float32"
        require_memory(path, getattr(torch, dtype).itemsize)
    try:
        model = model_class(AutoConfig.from_pretrained(path, trust_remote_code=False)).from_pretrained(
            path,
            dtype=dtype,
            use_safetensors=True,
            **{"device_map": "cuda" if gpu else None} | options,
        )
        return model.eval(), load_tokenizer(path)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model in {path}: {first_line(error)}.") from None


@dataclass(eq=False)
class _Call:
    guide: JsonGuide | None
    drawn: asyncio.Queue[Drawn | BaseException | None] = field(default_factory=asyncio.Queue)
    """The batch's task fills this and the caller drains it. None follows the last token."""
    finished: bool = False

    def finish(self, error: BaseException | None = None) -> None:
        self.finished = True
        self.drawn.put_nowait(error)


class TransformersEngine(EmbeddedEngine):
    """Callers fill `_calls`, and one task drains it, stepping the batch on a thread."""

    def __init__(self, model: Any, tokenizer: Any, batch_size: int) -> None:
        super().__init__(
            tokenizer, model.config, context_length(model.config), model.generation_config.eos_token_id
        )
        self.model, self._batch = model, batch_for(model, batch_size)
        self._calls: dict[Generation, _Call] = {}
        self._arrivals: list[Generation] = []
        self._loop: asyncio.Task[None] | None = None

    @classmethod
    def load(cls, path: str, dtype: str = "auto", batch_size: int = 48) -> Self:
        model, tokenizer = load_model(path, dtype)
        pack_linear_layers(model, batch_size)
        return cls(model, tokenizer, batch_size)

    async def close(self) -> None:
        for call in self._calls.values():
            call.finish(asyncio.CancelledError())
        if self._loop:
            await self._loop

    async def _draw(
        self, request: Request, guide: JsonGuide | None = None, live: bool = True
    ) -> AsyncGenerator[Sequence[Drawn], None]:
        sequence = Generation(request, list(request.token_ids), len(request.token_ids) + request.max_tokens)
        call = self._calls[sequence] = _Call(guide)
        self._arrivals.append(sequence)
        if self._loop is None or self._loop.done():
            self._loop = asyncio.create_task(self._run())
        try:
            while (drawn := await call.drawn.get()) is not None:
                if isinstance(drawn, BaseException):
                    raise drawn
                yield [drawn]
        finally:
            call.finished = True

    async def _run(self) -> None:
        while True:
            self._batch.waiting.extend(self._arrivals)
            self._arrivals.clear()
            for sequence in [s for s, call in self._calls.items() if call.finished]:
                self._batch.retire(sequence)
                del self._calls[sequence]
            if not self._calls:
                return
            try:
                results = await asyncio.to_thread(self._step)
            except Exception as error:
                results = [(sequence, error) for sequence in self._batch.running or self._batch.waiting]
            for sequence, result in results:
                self._advance(sequence, result)
            await asyncio.sleep(0)  # A caller that finds a stop string leaves before the next step.

    def _step(self) -> list[tuple[Generation, Drawn | Exception]]:
        vocabulary = len(self.tokenizer)  # An embedding matrix can have spare rows that are no token.
        return [(s, self._choose(s, logits_V[:vocabulary])) for s, logits_V in self._batch.step()]

    def _choose(self, sequence: Generation, logits_V: Tensor) -> Drawn | Exception:
        guide = self._calls[sequence].guide
        try:
            token = sample_json(sequence, logits_V, guide) if guide else sample(sequence, logits_V)
            return Drawn(token, logprobs_of(sequence, logits_V, token), sequence.states, token in self._ends)
        except Exception as error:  # Its neighbours in the batch go on.
            return error

    def _advance(self, sequence: Generation, result: Drawn | Exception) -> None:
        call = self._calls[sequence]
        if isinstance(result, Exception):
            call.finish(result)
            return
        sequence.append(result.id)
        call.drawn.put_nowait(result)
        if result.is_end or len(sequence.tokens) == sequence.limit or (call.guide and call.guide.done):
            call.finish()
