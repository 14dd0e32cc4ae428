"""`moot serve`: deploy the endpoint on Ray Serve, and take it down again on Ctrl-C."""

import io
import logging
import os
import re
import socket
import threading
from contextlib import redirect_stdout, suppress
from typing import Any

from ...agents.errors import InputError, MootError
from ...agents.urls import is_loopback
from ...runtime.config import ModelSettings
from ...runtime.engines.model_files import without_weights
from ...runtime.hosting.hardware import demanding_gpus
from ...runtime.progress import console
from ...runtime.shortages import shortage
from ...runtime.steering.files import load_vectors
from ...runtime.store.folder import Folder
from ...runtime.teams.spec import TeamSpec
from ..config import ServeSettings
from .controls import Controls
from .keys import Keys
from .protocol import DEBATE, MODEL


def build(
    model: ModelSettings | None, vectors: Folder | None, settings: ServeSettings, team: TeamSpec | None = None
) -> Any:
    """The Serve application, once the key, the model and the vectors are known to be good."""
    keys, team, loaded, state = _keys(settings), team if settings.debate else None, {}, None
    if model:
        if model.url:
            raise InputError("Moot serves a model that it loads itself: remove model.url.")
        state = Folder(settings.state) if settings.state else None
        with without_weights(model.name) as (path, _):  # Only the replicas' nodes need those.
            loaded = load_vectors(vectors, path) if vectors else {}
            names = Controls(loaded, state, path).read().vectors
        console.print(f"Loading {model.name} (steering: {', '.join(names) or 'none'})")
    elif team:
        names = dict.fromkeys(seat.model.name for seat in team.agents)
        console.print(f"Starting a team of {len(team.agents)} on {', '.join(names)}")
    else:
        raise InputError(
            "There is no trained model here, and serve.debate is off, so nothing is left to serve."
        )

    # Ray reads its settings on import, which therefore has to wait for the session.
    from .replica import application

    with demanding_gpus(settings.gpus):
        return application(model, loaded, state, settings, keys, team)


def serve(
    model: ModelSettings | None, vectors: Folder | None, settings: ServeSettings, team: TeamSpec | None = None
) -> None:
    """Serve the model, `team`'s debate or both until interrupted. Call this inside a Ray session."""
    _keys(settings)
    _check_address(settings)
    app = build(model, vectors, settings, team)

    from ray import serve as ray_serve

    if not os.environ.get("MOOT_DEBUG"):
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
    running = ray_serve.status()
    if running.proxies or running.applications:
        # Serve would keep its present address, which may be public, and ignore ours.
        raise InputError("Ray Serve is already running on this cluster: stop it with 'serve shutdown'.")
    try:
        ray_serve.start("HeadOnly", {"host": settings.host, "port": settings.port})
        try:
            ray_serve.run(app, name="moot")
        except RuntimeError as error:
            applications = ray_serve.status().applications.values()
            reports = [part.message for each in applications for part in each.deployments.values()]
            raise _cause("\n".join([str(error), *reports])) from error
        name = MODEL if model else DEBATE
        console.print(f"Serving '{name}' at {settings.base_url}, with a playground at {settings.origin}")
        with suppress(KeyboardInterrupt):
            threading.Event().wait()
    finally:
        with redirect_stdout(io.StringIO()):  # Ray reports the end of Serve's own controller as a failure.
            ray_serve.shutdown()


def _keys(settings: ServeSettings) -> Keys:
    keys = Keys.of(os.environ.get(settings.api_key_env), os.environ.get(settings.admin_key_env))
    if not keys.client and not is_loopback(settings.host):
        raise InputError(f"Serving on {settings.host} needs an API key: set {settings.api_key_env}.")
    if keys.admin and keys.admin == keys.client:
        raise InputError(f"{settings.admin_key_env} is the clients' key too, so they could undo any lock.")
    return keys


def _check_address(settings: ServeSettings) -> None:
    """Serve's proxy would retry a busy port for a minute and then fail with a traceback."""
    with socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind((settings.host, settings.port))
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {settings.port} of {settings.host} ({error.strerror}): "
                "choose another port or host."
            ) from None


def _cause(report: str) -> MootError:
    """Serve reports a replica's failure only as the text of its traceback."""
    if explained := re.findall(r"errors\.(InputError|MootError): (.+)", report):
        kind, message = explained[-1]
        return (InputError if kind == "InputError" else MootError)(message)
    return shortage(report) or MootError(f"The endpoint did not start: {report}")
