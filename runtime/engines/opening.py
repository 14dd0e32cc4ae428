"""Opening the engine that a model's settings ask for."""

import asyncio
import os
from collections.abc import Iterable

from ..config import ModelSettings
from .interface import Engine
from .model_files import local_model


async def open_engine(model: ModelSettings, steerable: bool = False, api_key: str | None = None) -> Engine:
    """Load a model in this process, or connect to its URL. Only a `steerable` engine must steer."""
    if model.url:
        from .openai import OpenAIEngine

        return OpenAIEngine(model, model.url[0], api_key or os.environ.get(model.api_key_env))

    import torch

    path = local_model(model.name)
    if model.engine_kind(torch.cuda.is_available()) == "vllm":
        from .vllm.engine import VllmEngine

        return await VllmEngine.start(path, model, steerable)

    from .probe import probe
    from .transformers.engine import TransformersEngine

    engine = TransformersEngine.load(path, model.dtype, model.slots("transformers"))
    if steerable:
        await probe(engine, engine.model.config)
    return engine


class LocalEngines(dict[str, Engine]):
    """The engines of one process, by model, for debates that have no pools."""

    async def open(self, models: Iterable[ModelSettings]) -> None:
        for model in models:
            if model.key not in self:
                self[model.key] = await open_engine(model)

    async def close(self) -> None:
        await asyncio.gather(*(engine.close() for engine in self.values()))
