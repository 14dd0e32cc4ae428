"""The endpoint for `serve deploy` and RayService: `import_path: moot.cluster.serve_deploy:app`."""

from typing import Any

from ray.serve import Application

from .serve.server import build
from .serve.target import resolve


def app(args: dict[str, Any]) -> Application:
    """`target`, `set` and `trust` are as for `moot serve`. It listens publicly, so it needs an API key."""
    model, vectors, settings, team = resolve(args["target"], args.get("set", ()), args.get("trust") is True)
    return build(model, vectors, settings.varied(host="0.0.0.0"), team)
