"""The embedded engine for a CPU: any transformers decoder, batched across all callers."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from tokenizers.decoders import DecodeStream
from transformers import AutoConfig
from transformers.utils import logging

from ....agents.debate.chat import Reply
from ....agents.errors import InputError, first_line
from ..bfloat16 import has_bfloat16
from ..interface import OnText, OnToken, Request
from ..model_files import require_memory
from ..pretrained import context_length, load_tokenizer, model_class
from ..tokens import Describer, prompt_ids
from .batching import ATTENTION, Batch, Generation, logprobs_of, sample, unsupported
from .packed_linear import pack_linear_layers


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
            device_map="cuda" if gpu else None,
            use_safetensors=True,
            **options,
        )
        return model.eval(), load_tokenizer(path)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model in {path}: {first_line(error)}.") from None


@dataclass(eq=False)
class _Call:
    reply: asyncio.Future[Reply]
    on_text: OnText | None
    on_token: OnToken | None
    describe: Describer
    text: str = ""
    sent: int = 0
    decoder: DecodeStream = field(default_factory=lambda: DecodeStream(skip_special_tokens=False))


class TransformersEngine:
    """Callers fill `_calls`, and one task drains it, stepping the batch on a thread."""

    def __init__(self, model: Any, tokenizer: Any, batch_size: int) -> None:
        self.model, self.tokenizer = model, tokenizer
        self._batch = Batch(model, batch_size)
        self._context = context_length(model.config)
        ends = model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._calls: dict[Generation, _Call] = {}
        self._arrivals: list[Generation] = []
        self._loop: asyncio.Task[None] | None = None

    @classmethod
    def load(cls, path: str, dtype: str = "auto", batch_size: int = 48) -> Self:
        model, tokenizer = load_model(path, dtype, attn_implementation=ATTENTION)
        if feature := unsupported(model.config.get_text_config()):
            raise InputError(f"The transformers engine cannot run {feature}: use vLLM or a URL.")
        pack_linear_layers(model, batch_size)
        return cls(model, tokenizer, batch_size)

    async def generate(
        self, request: Request, on_text: OnText | None = None, on_token: OnToken | None = None
    ) -> Reply:
        prompt = prompt_ids(self.tokenizer, request, self._context)
        request.check_fit(self.model.config)
        sequence = Generation(request, prompt, min(self._context, len(prompt) + request.max_tokens))
        reply = asyncio.get_running_loop().create_future()
        self._calls[sequence] = _Call(reply, on_text, on_token, Describer(self.tokenizer, request))
        self._arrivals.append(sequence)
        if self._loop is None or self._loop.done():
            self._loop = asyncio.create_task(self._run())
        return await reply

    async def close(self) -> None:
        for call in self._calls.values():
            call.reply.cancel()
        if self._loop:
            await self._loop

    async def _run(self) -> None:
        while True:
            self._batch.waiting.extend(self._arrivals)
            self._arrivals.clear()
            for sequence in [s for s, call in self._calls.items() if call.reply.done()]:
                self._batch.retire(sequence)
                del self._calls[sequence]
            if not self._calls:
                return
            try:
                drawn = await asyncio.to_thread(self._step)
            except Exception as error:
                for sequence in self._batch.running or self._batch.waiting:
                    self._fail(sequence, error)
                continue
            for sequence, token, logprobs in drawn:
                try:
                    self._advance(sequence, token, logprobs)
                except Exception as error:
                    self._fail(sequence, error)

    def _step(self) -> list[tuple[Generation, int, dict[int, float]]]:
        vocabulary = len(self.tokenizer)  # An embedding matrix can have spare rows that are no token.
        drawn = []
        for sequence, logits_V in self._batch.step():
            token = sample(sequence, logits_V[:vocabulary])
            drawn.append((sequence, token, logprobs_of(sequence, logits_V[:vocabulary], token)))
        return drawn

    def _fail(self, sequence: Generation, error: Exception) -> None:
        if not (reply := self._calls[sequence].reply).done():
            reply.set_exception(error)

    def _advance(self, sequence: Generation, token: int, logprobs: dict[int, float]) -> None:
        call, stops = self._calls[sequence], sequence.request.stop
        if call.reply.done():
            return
        sequence.append(token)
        finish = "length" if len(sequence.tokens) == sequence.limit else None
        if token in self._ends:
            finish = "stop"
        else:
            call.text += call.decoder.step(self.tokenizer.backend_tokenizer, token) or ""
            if call.on_token:
                call.on_token(call.describe(token, logprobs, sequence.states))
        if found := [at for stop in stops if (at := call.text.find(stop, call.sent)) >= 0]:
            call.text, finish = call.text[: min(found)], "stop"
        # Hold back what could be the start of a stop string.
        safe = len(call.text) - (0 if finish else max(map(len, stops), default=1) - 1)
        if safe > call.sent:
            if call.on_text:
                call.on_text(call.text[call.sent : safe])
            call.sent = safe
        if finish:
            generated = len(sequence.tokens) - sequence.prompt_tokens
            call.reply.set_result(Reply(call.text, finish, sequence.prompt_tokens, generated))
