"""The Ray Serve deployment: each replica holds one engine and answers HTTP itself."""

from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

import ray
from ray import serve
from ray.serve import Application
from starlette.applications import Starlette

from ..runtime.engines import open_engine
from ..runtime.model_files import local_model
from ..runtime.model_settings import ModelSettings
from ..runtime.ray_session import cluster_has_gpu
from ..runtime.steering import Vector
from .serve_api import Endpoint
from .serve_settings import ServeSettings


class Replica:
    async def __init__(  # pyright: ignore[reportGeneralTypeIssues]  Serve awaits a constructor.
        self,
        name: str,
        model: ModelSettings,
        vectors: Mapping[str, Vector],
        settings: ServeSettings,
        key: bytes | None,
    ) -> None:
        from transformers import AutoTokenizer

        _stay_on_loopback()
        self.engine = await open_engine(model, steerable=bool(vectors))
        tokenizer = AutoTokenizer.from_pretrained(local_model(model.name))
        self.endpoint = Endpoint(name, self.engine, tokenizer, vectors, settings, key)

    def __serve_build_asgi_app__(self) -> Starlette:
        return self.endpoint.app()

    async def check_health(self) -> None:
        """Serve replaces the replica if this raises. Only an engine with its own processes can die."""
        if check := getattr(self.engine, "check_health", None):
            await check()

    async def __del__(self) -> None:
        if hasattr(self, "engine"):
            await self.engine.close()


def _stay_on_loopback() -> None:
    """Serve gives a built replica a gRPC port on every interface, and has no setting to narrow that."""
    from ray.serve._private import replica

    node = ray.util.get_node_ip_address()
    if ip_address(node).is_loopback:
        bind = replica.add_port_to_grpc_server
        host = f"[{node}]" if ":" in node else node
        replica.add_port_to_grpc_server = lambda server, address: bind(server, address.replace("[::]", host))


def application(
    name: str, model: ModelSettings, vectors: Mapping[str, Vector], settings: ServeSettings, key: bytes | None
) -> Application:
    gpu = cluster_has_gpu()
    deployment = serve.deployment(
        serve.ingress()(Replica),
        num_replicas=settings.replicas,
        ray_actor_options=_resources(model, settings.replicas, gpu),
        max_ongoing_requests=model.slots(model.engine_kind(gpu)),
        max_queued_requests=settings.max_queued,
        max_constructor_retry_count=1,  # A model that fails to load will fail again.
        graceful_shutdown_wait_loop_s=0.2,
        graceful_shutdown_timeout_s=5,
    )
    return deployment.bind(name, model, vectors, settings, key)


def _resources(model: ModelSettings, replicas: int, gpu: bool) -> dict[str, Any]:
    if gpu:
        return {"num_cpus": 0, "num_gpus": model.tensor_parallel * model.gpu_share}
    # Ray gives torch as many threads as the actor has CPUs.
    cores = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
    return {"num_cpus": cores // replicas}
