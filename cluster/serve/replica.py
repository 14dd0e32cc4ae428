"""The Ray Serve deployment: each replica holds one engine and answers HTTP itself."""

from collections.abc import Mapping
from typing import Any

import ray
from prometheus_client import Metric
from ray import serve
from ray.serve import Application, metrics
from starlette.applications import Starlette

from ...agents.errors import InputError
from ...runtime.config import ModelSettings
from ...runtime.engines.model_files import local_model
from ...runtime.engines.opening import open_engine
from ...runtime.hosting.hardware import Hardware
from ...runtime.private_apis import keep_serve_on_loopback
from ...runtime.progress import console
from ...runtime.steering.vectors import Vector
from ...runtime.store.folder import Folder
from ...runtime.teams.spec import TeamSpec
from ..config import ServeSettings
from .api import Endpoint
from .controls import Controls
from .debaters import Debaters, RemoteTeam
from .keys import Keys
from .model import ServedModel
from .traffic import Traffic

_DOORWAY = 1024
_LIFETIME: dict[str, Any] = {
    "max_constructor_retry_count": 1,  # A model that fails to load will fail again.
    "graceful_shutdown_wait_loop_s": 0.2,
    "graceful_shutdown_timeout_s": 5,
}


class Replica:
    model: ServedModel | None = None

    async def __init__(  # pyright: ignore[reportGeneralTypeIssues]  Serve awaits a constructor.
        self,
        model: ModelSettings | None,
        vectors: Mapping[str, Vector],
        state: Folder | None,
        settings: ServeSettings,
        keys: Keys,
        debaters: Any,
        most_requests: int,
    ) -> None:
        keep_serve_on_loopback(ray.util.get_node_ip_address())
        controls = Controls({}, None, "")
        if model:
            from ...runtime.engines.pretrained import load_tokenizer

            controls = Controls(vectors, state, path := local_model(model.name))
            engine: Any = await open_engine(model, steerable=bool(keys.admin or controls.read().vectors))
            self.model = ServedModel(engine, load_tokenizer(path))
        tokens = metrics.Counter("moot_served_tokens", "Tokens in finished replies.", ("kind",))
        traffic = Traffic(most_requests, lambda kind, number: tokens.inc(number, {"kind": kind}))
        debate = debaters and RemoteTeam(debaters)
        self.endpoint = Endpoint(self.model, debate, controls, settings, keys, traffic, self._all_metrics)

    def __serve_build_asgi_app__(self) -> Starlette:
        return self.endpoint.app()

    async def own_metrics(self) -> list[Metric]:
        return self.endpoint.traffic.metrics(serve.get_replica_context().replica_id.unique_id)

    async def _all_metrics(self) -> list[Metric]:
        context = serve.get_replica_context()
        replicas = serve.get_deployment_handle(context.deployment, context.app_name)
        found = await replicas.broadcast("own_metrics").results_async(timeout_s=10, return_exceptions=True)
        return [metric for each in found if isinstance(each, list) for metric in each]

    async def check_health(self) -> None:
        """Serve replaces the replica if this raises."""
        if self.model:
            await self.model.check_health()

    async def __del__(self) -> None:
        if self.model:
            await self.model.engine.close()


def application(
    model: ModelSettings | None,
    vectors: Mapping[str, Vector],
    state: Folder | None,
    settings: ServeSettings,
    keys: Keys,
    team: TeamSpec | None,
) -> Application:
    spare = hardware = Hardware.of_cluster()
    bounds, slots, share = settings.replicas, 0, {"num_cpus": 0}
    if model:
        slots, share = (
            model.slots(model.engine_kind(hardware.gpus > 0)),
            hardware.resources(model, bounds.max),
        )
        hardware.check_fit([model.varied(replicas=bounds)])
        spare = hardware.beside(share["num_gpus"] * bounds.max)
    most_requests = slots + settings.max_queued
    size: dict[str, Any] = {"num_replicas": bounds.min}
    if bounds.max > bounds.min:
        scaling = {
            "min_replicas": bounds.min,
            "max_replicas": bounds.max,
            "target_ongoing_requests": (slots or most_requests) / 2,
        }
        size = {"autoscaling_config": scaling}
    deployment = serve.deployment(
        serve.ingress()(Replica),
        ray_actor_options=dict(share),
        # A full replica refuses in OpenAI's shape, and still takes the operator's calls. Serve would not.
        max_ongoing_requests=most_requests + _DOORWAY,
        max_queued_requests=_DOORWAY,
        **size,
        **_LIFETIME,
    )
    debaters = team and _debaters(team, settings, spare, alone=model is None)
    return deployment.bind(model, vectors, state, settings, keys, debaters, most_requests)


def _debaters(team: TeamSpec, settings: ServeSettings, spare: Hardware, alone: bool) -> Any:
    """A team that is served `alone` stays loaded. Beside a model, it loads when it is asked for."""
    embedded = {s.model.key: s.model.varied(replicas=1) for s in team.speakers if not s.model.url}.values()
    gpus = max((spare.resources(model, 1)["num_gpus"] for model in embedded), default=0)
    if gpus and (len(embedded) > 1 or not spare.fits(embedded)):
        needs = "it needs a spare GPU, and all but one model behind URLs."
        if alone:
            raise InputError(f"The debate cannot be served: {needs}")
        console.print(f"The explicit debate is not served: {needs}")
        return None
    threads = {"env_vars": {"OMP_NUM_THREADS": str(int(min(spare.node_cpus, default=1)) or 1)}}
    return serve.deployment(
        Debaters,
        ray_actor_options={"num_cpus": 0, "num_gpus": gpus, "runtime_env": threads},
        autoscaling_config={"min_replicas": int(alone), "max_replicas": 1},
        max_ongoing_requests=settings.max_queued,
        **_LIFETIME,
    ).bind(team, alone)
