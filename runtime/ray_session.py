"""Joining the user's Ray cluster, or starting a private one that talks to nothing outside."""

import logging
import os
import secrets
import signal
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import floor
from pathlib import Path

import psutil

from ..agents.errors import InputError
from ..agents.plugins import USER_MODULES


def private_environment(home: str | Path) -> dict[str, str]:
    """The variables under which Ray listens on loopback, demands a token and makes no outside request."""
    # Without this file in HOME, Ray's head asks cloud metadata addresses which cloud it is on.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_NO_USAGE_STATS": "1",
    }


_keepers: list[ExitStack] = []


@contextmanager
def keep_ray() -> Iterator[None]:
    """Start nothing, but keep the first session that starts inside for all the later ones."""
    with ExitStack() as keeper:
        _keepers.append(keeper)
        try:
            yield
        finally:
            _keepers.pop()


@contextmanager
def ray_session() -> Iterator[None]:
    """Be connected to Ray. Enter this before importing `ray`, which reads its settings on import."""
    with ExitStack() as own:
        if not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
            stack = _keepers[0] if _keepers else own
            on_terminate = signal.getsignal(signal.SIGTERM)
            if address := os.environ.get("RAY_ADDRESS"):
                stack.enter_context(_joined(address))
            else:
                home = tempfile.TemporaryDirectory(prefix="moot-", ignore_cleanup_errors=True)
                stack.enter_context(_private(stack.enter_context(home)))
            # Ray's own handler aborts the process, and what is finished would not be saved.
            if callable(on_terminate) and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)
        _send_user_modules()
        yield


def _send_user_modules() -> None:
    """Send users' own functions by value, with the modules beside them, which other machines lack."""
    from ray import cloudpickle

    installed = sysconfig.get_path("purelib")
    roots = {
        root for name in USER_MODULES if (root := _import_root(name)) and not root.is_relative_to(installed)
    }
    for name, module in list(sys.modules.items()) if roots else ():
        if "." not in name and name != "__main__" and _import_root(name) in roots:
            cloudpickle.register_pickle_by_value(module)


def _import_root(module: str) -> Path | None:
    file = vars(sys.modules[module.partition(".")[0]]).get("__file__")
    return Path(file).parents[file.endswith("__init__.py")] if file else None


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    try:
        ray.init(address, logging_level=logging.WARNING, log_to_driver=bool(os.environ.get("MOOT_DEBUG")))
    except ConnectionError:
        raise InputError(f"No Ray cluster answers at {address}: start it, or unset RAY_ADDRESS.") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private(home: str) -> Iterator[None]:
    real_home = str(Path.home())
    # All but HOME stay set, because Ray reads the token once and a later session must use the same.
    os.environ.update(private_environment(home))
    try:
        import ray
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False  # For a notebook that imported Ray before this call.
        others = set(psutil.Process().children(recursive=True))
        ray.init(
            "local",
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=bool(os.environ.get("MOOT_DEBUG")),
            object_store_memory=512 * 2**20,
            runtime_env={"env_vars": {"HOME": real_home}},
        )
    finally:
        os.environ["HOME"] = real_home
    daemons = set(psutil.Process().children()) - others
    try:
        yield
    finally:
        # Ray ends its own processes but not always theirs, such as vLLM's engine core.
        started = [child for daemon in daemons for child in _descendants(daemon)]
        ray.shutdown()
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(started, timeout=2)


def _descendants(process: psutil.Process) -> list[psutil.Process]:
    try:
        return process.children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def cluster_has_gpu() -> bool:
    import ray

    return ray.cluster_resources().get("GPU", 0) > 0


def node_cpus() -> list[float]:
    """The cores of each node that lends any. A cluster with none yet is asked for one."""
    import ray

    return [cpus for node in ray.nodes() if node["Alive"] and (cpus := node["Resources"].get("CPU", 0))] or [
        1
    ]


def cpus_each(actors: int) -> float:
    """An equal share of a node's cores for each model on a CPU. Ray gives it that many threads."""
    nodes = node_cpus()
    share = min(nodes) / -(-actors // len(nodes))
    return floor(share) or floor(share * 100) / 100


def cluster_can_grow() -> bool:
    """Whether waiting for resources makes sense. Nothing joins a private Ray."""
    return "RAY_ADDRESS" in os.environ
