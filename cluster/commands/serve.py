"""`moot serve`."""

from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from .options import Overrides

_NO_FLAGS = Overrides()


def serve(
    target: Annotated[
        str, Parameter(name="DIR_OR_MODEL", help="A run folder, a model folder or a hub name.")
    ],
    /,
    *,
    port: Annotated[int | None, Parameter(help="The port to listen on (default 8000).")] = None,
    host: Annotated[str | None, Parameter(help="The address to listen on (default 127.0.0.1).")] = None,
    flags: Overrides = _NO_FLAGS,
) -> None:
    """Serve a model on an OpenAI-compatible endpoint, with the run's vectors loaded."""
    from ...runtime.ray_session import ray_session
    from ...runtime.run import Run

    given = [f"serve.{key}={value!r}" for key, value in {"port": port, "host": host}.items() if value]
    flags, run = replace(flags, set=(*flags.set, *given)), Run(target)
    if run.exists("run.json"):
        stored = run.read_json("recipe.json")
        recipe = flags.apply({section: stored[section] for section in ("model", "serve")})
        trained = next((s for s in [run.find("grpo")] if s and s.result), None) or run.finished("sft")
        name, vectors = f"{trained}/model", next((s for s in [run.find("vectors")] if s and s.result), None)
    else:
        recipe, name, vectors = flags.apply(None), run.url if run.exists("config.json") else target, None
    with ray_session():
        from ..serve import serve

        serve(recipe.model.embedded(name), vectors, recipe.serve)
