"""Opening the engine that a model's settings ask for."""

from ..config import ModelSettings
from .interface import Engine
from .model_files import local_model
from .providers.credentials import Credentials


async def open_engine(
    model: ModelSettings, steerable: bool = False, credentials: Credentials | None = None
) -> Engine:
    """Load a model in this process, or connect to its URL. Only a `steerable` engine must steer."""
    if model.url:
        from .openai import OpenAIEngine

        return OpenAIEngine(model, model.url[0], credentials or credentials_for(model, model.url[0]))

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


def credentials_for(model: ModelSettings, url: str) -> Credentials:
    return Credentials.read(model.key_variable(url), model.headers, model.query)
