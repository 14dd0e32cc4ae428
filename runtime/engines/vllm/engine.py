"""The embedded engine for a GPU: vLLM's async engine, with the prefix cache on."""

# Where vLLM is not installed, pyright takes this folder for it.
# pyright: reportMissingImports=false, reportAttributeAccessIssue=false

import dataclasses
import os
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, Self
from uuid import uuid4

import numpy as np
from transformers import AutoTokenizer

from ....agents.debate.chat import Reply
from ....agents.errors import InputError, MootError, RequestError, suggest
from ...config import ModelSettings
from ...steering.vectors import Steering, Values
from ..interface import OnText, OnToken, Request
from ..probe import probe
from ..tokens import Describer, prompt_ids
from .steering import KEY, SteeringPlan

# vLLM reads these when it is imported, so this module imports it only inside functions.
_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",  # A replica's workers all run on one machine.
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",  # Standard output is for results.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",  # A fork would inherit this process's threads and CUDA state.
}


def engine_arguments(path: str, model: ModelSettings, steerable: bool, cpu: bool) -> dict[str, Any]:
    """vLLM's `AsyncEngineArgs`: our defaults, then the user's, then what steering depends on."""
    arguments: dict[str, Any] = {
        "model": path,
        "dtype": "float32" if cpu and model.dtype == "auto" else model.dtype,
        "load_format": "safetensors",
        "enable_prefix_caching": True,
        "tensor_parallel_size": model.tensor_parallel,
        "max_num_seqs": model.slots("vllm"),
        "disable_log_stats": True,
        "use_tqdm_on_load": False,
        "seed": secrets.randbits(31),  # With vLLM's fixed seed, replicas would draw the same samples.
    }
    if model.tensor_parallel > 1:
        arguments["distributed_executor_backend"] = "mp"  # The actor that we run in already holds the GPUs.
    if cpu:
        # The CPU build otherwise compiles for minutes, takes most of the memory, and crashes when it
        # splits the prompt of a request that has a seed.
        arguments |= {"enforce_eager": True, "kv_cache_memory_bytes": 2**31, "enable_chunked_prefill": False}
    else:
        arguments["gpu_memory_utilization"] = 0.9 * model.gpu_share
    arguments |= model.vllm
    if steerable:
        if "worker_cls" in model.vllm:
            raise InputError("Steering needs Moot's own vLLM worker: remove model.vllm.worker_cls.")
        arguments["worker_cls"] = f"{__package__}.worker.SteeringWorker"
        # This is part of the compile cache's key and the worker is not, so it keeps unsteered graphs out.
        arguments["additional_config"] = {**arguments.get("additional_config", {}), KEY: True}
    return arguments


class VllmEngine:
    def __init__(self, llm: Any, tokenizer: Any, steerable: bool) -> None:
        self.llm, self.tokenizer, self.steerable = llm, tokenizer, steerable
        self.config = llm.model_config.hf_config

    @classmethod
    async def start(cls, path: str, model: ModelSettings, steerable: bool) -> Self:
        """Load the model in the local folder `path`. A steerable engine first proves that steering works."""
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        from vllm import AsyncEngineArgs
        from vllm.platforms import current_platform
        from vllm.v1.engine.async_llm import AsyncLLM

        known = {field.name for field in dataclasses.fields(AsyncEngineArgs)}
        if unknown := min(model.vllm.keys() - known, default=None):
            raise InputError(f"vLLM has no argument '{unknown}'. {suggest(unknown, known)}")
        arguments = engine_arguments(path, model, steerable, current_platform.is_cpu())
        try:
            tokenizer = AutoTokenizer.from_pretrained(path)
            config = AsyncEngineArgs(**arguments).create_engine_config()
        except (OSError, ValueError) as error:
            raise InputError(f"vLLM cannot load {model.name}: {' '.join(str(error).split()):.400}") from None
        if steerable:
            _check_token_order(config)
        try:
            llm = AsyncLLM.from_vllm_config(config, disable_log_stats=arguments["disable_log_stats"])
        except RuntimeError as error:
            raise MootError(
                f"vLLM did not start for {model.name}, most often for want of memory: lower "
                "model.vllm.max_model_len or raise model.tensor_parallel (MOOT_DEBUG=1 shows its log)."
            ) from error
        engine = cls(llm, tokenizer, steerable)
        try:
            if steerable:
                await probe(engine, engine.config)
        except BaseException:
            await engine.close()
            raise
        return engine

    async def generate(
        self, request: Request, on_text: OnText | None = None, on_token: OnToken | None = None
    ) -> Reply:
        from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams

        context, steering = self.llm.model_config.max_model_len, request.steering or Steering()
        prompt, plan = prompt_ids(self.tokenizer, request, context), None
        if steering.vectors or request.readout:
            if not self.steerable:
                raise RequestError("This vLLM engine was started without steering.")
            request.check_fit(self.config)
            plan = SteeringPlan.of(steering, len(prompt), request.watched)
        schema = request.json_schema
        outputs = self._outputs(
            prompt,
            plan,
            max_tokens=min(request.max_tokens, context - len(prompt)),
            temperature=request.temperature,
            top_p=request.top_p,
            stop=list(request.stop),
            seed=request.seed,
            logprobs=request.logprobs,
            structured_outputs=StructuredOutputsParams(json=schema) if schema else None,
            skip_special_tokens=False,
            spaces_between_special_tokens=False,
            output_kind=RequestOutputKind.DELTA if on_text or on_token else RequestOutputKind.FINAL_ONLY,
        )
        text, tokens, finish = "", 0, None
        describe, states = Describer(self.tokenizer, request), {}
        async with aclosing(outputs):
            async for output in outputs:
                if on_token:
                    states |= await self._take_states(plan)
                    for position, (token, logprobs) in enumerate(_shown(output), len(prompt) + tokens):
                        on_token(describe(token, logprobs, states.pop(position - 1, {})))
                if on_text and output.text:
                    on_text(output.text)
                text, tokens, finish = (
                    text + output.text,
                    tokens + len(output.token_ids),
                    output.finish_reason,
                )
        if finish not in ("stop", "length"):
            raise MootError(f"vLLM ended a request early ({finish}).")
        return Reply(text, finish, len(prompt), tokens)

    async def _take_states(self, plan: SteeringPlan | None) -> dict[int, dict[int, Values]]:
        """By position and layer. vLLM's outputs have no place for them, so the worker is asked."""
        if not (plan and plan.watched):
            return {}
        taken, *_ = await self.llm.collective_rpc("take_states", args=(plan.name,))
        rows = {at: np.frombuffer(data, np.float32).reshape(len(plan.watched), -1) for at, data in taken}
        return {at: dict(zip(plan.watched, states_LD, strict=True)) for at, states_LD in rows.items()}

    async def check_health(self) -> None:
        """Raises once vLLM's own processes have died."""
        await self.llm.check_health()

    async def close(self) -> None:
        self.llm.shutdown()
        self.llm.shutdown = lambda: None  # Its finalizer calls this again at exit, and prints a traceback.

    async def _outputs(
        self, prompt: Sequence[int], plan: SteeringPlan | None, **sampling: Any
    ) -> AsyncGenerator[Any, None]:
        from vllm import SamplingParams
        from vllm.exceptions import VLLMClientError
        from vllm.inputs import tokens_input

        inputs = tokens_input(list(prompt), cache_salt=plan.salt if plan else None)
        try:
            params = SamplingParams(**sampling, extra_args={KEY: plan.encode()} if plan else None)
            # Closing vLLM's generator is what aborts the request.
            async with aclosing(self.llm.generate(inputs, params, uuid4().hex)) as results:
                async for result in results:
                    yield result.outputs[0]
        except (VLLMClientError, ValueError) as error:
            raise RequestError(str(error)) from None


def _shown(output: Any) -> list[tuple[int, dict[int, float]]]:
    """An output's tokens with their log probabilities, less an end token."""
    tables = output.logprobs or [{}] * len(output.token_ids)
    tokens = [
        (token, {each: found.logprob for each, found in table.items()})
        for token, table in zip(output.token_ids, tables, strict=True)
    ]
    ended = output.finish_reason == "stop" and not isinstance(output.stop_reason, str)
    return tokens[:-1] if ended else tokens


def _check_token_order(config: Any) -> None:
    """Steering finds a token by its place in the batch, so refuse the features that split or move rows."""
    parallel = config.parallel_config
    features = {
        "speculative decoding": config.speculative_config is not None,
        "pipeline parallelism": parallel.pipeline_parallel_size > 1,
        "micro-batching": parallel.use_ubatching,
        "prefill context parallelism": parallel.prefill_context_parallel_size > 1,
        "sequence parallelism": parallel.use_sequence_parallel_moe,
        "fast prefill": config.cache_config.kv_sharing_fast_prefill,
    }
    for feature, used in features.items():
        if used:
            raise InputError(f"Steering does not work with vLLM's {feature}: turn it off in model.vllm.")
