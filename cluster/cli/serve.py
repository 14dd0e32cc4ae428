"""`moot serve`."""

from typing import Annotated

from cyclopts import Parameter

from .options import Overrides, Trust

_NO_FLAGS = Overrides()


def serve(
    target: Annotated[
        str, Parameter(name="DIR_OR_MODEL", help="A run folder, a model folder or a hub name.")
    ],
    /,
    *,
    port: Annotated[int | None, Parameter(help="The port to listen on (default 8000).")] = None,
    host: Annotated[str | None, Parameter(help="The address to listen on (default 127.0.0.1).")] = None,
    trust: Trust = False,
    flags: Overrides = _NO_FLAGS,
) -> None:
    """Serve a model on an OpenAI-compatible endpoint, with the run's vectors loaded."""
    from ...runtime.ray_session import ray_session
    from ..serve.server import serve
    from ..serve.target import resolve

    given = [
        f"serve.{key}={value!r}" for key, value in {"port": port, "host": host}.items() if value is not None
    ]
    served = resolve(target, [*flags.set, *given], trust)
    with ray_session():
        serve(*served)
