"""`moot serve`."""

from typing import Annotated

from cyclopts import Parameter

from .options import Overrides, Trust

_NO_FLAGS = Overrides()


def serve(
    target: Annotated[
        str,
        Parameter(
            name="DIR_OR_MODEL_OR_RECIPE", help="A run folder, a model folder, a hub name or a recipe."
        ),
    ],
    /,
    *,
    port: Annotated[int | None, Parameter(help="The port to listen on (default 8000).")] = None,
    host: Annotated[str | None, Parameter(help="The address to listen on (default 127.0.0.1).")] = None,
    trust: Trust = False,
    flags: Overrides = _NO_FLAGS,
) -> None:
    """Serve a model with its run's vectors, or a recipe's team, on an OpenAI-compatible endpoint."""
    from ...runtime.ray_session import ray_session
    from ..serve.server import serve
    from ..serve.target import resolve

    given = [
        f"serve.{key}={value!r}" for key, value in {"port": port, "host": host}.items() if value is not None
    ]
    served = resolve(target, [*flags.set, *given], trust)
    with ray_session():
        serve(*served)
