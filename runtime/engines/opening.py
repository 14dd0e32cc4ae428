"""Opening the engine that a model's settings ask for."""

import os

from ..config import ModelSettings
from .interface import Engine
from .model_files import local_model


async def open_engine(model: ModelSettings, steerable: bool = False, api_key: str | None = None) -> Engine:
    """Load a model in this process, or connect to its URL. Only a `steerable` engine must steer."""
    if model.url:
        from .openai import OpenAIEngine

        return OpenAIEngine(model, model.url[0], api_key or api_key_for(model, model.url[0]))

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


def api_key_for(model: ModelSettings, url: str) -> str | None:
    variable = model.key_variable(url)
    return os.environ.get(variable) if variable else None
