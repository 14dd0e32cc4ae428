"""The settings of a model that is loaded to be read."""

from ...runtime.config import ModelSettings


def reader_settings(name: str, workers: int | None, dtype: str = "auto") -> ModelSettings:
    model = ModelSettings(name=name, engine="transformers", concurrency=1).varied(dtype=dtype)
    return model.varied(replicas=workers) if workers else model
