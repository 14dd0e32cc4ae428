"""The endpoint for `serve deploy` and RayService: `import_path: moot.cluster.serve_deploy:app`."""

from typing import Any

from ray.serve import Application

from .serve.server import build
from .serve.target import resolve


def app(args: dict[str, Any]) -> Application:
    """`target` and `set` are as for `moot serve`. Serve chooses the address, so an API key is required."""
    model, vectors, settings, team = resolve(args["target"], args.get("set", ()))
    return build(model, vectors, settings.model_copy(update={"host": "0.0.0.0"}), team)
