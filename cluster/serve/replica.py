"""The Ray Serve deployment: each replica holds one engine and answers HTTP itself."""

from collections.abc import Mapping
from typing import Any

import ray
from ray import serve
from ray.serve import Application, metrics
from starlette.applications import Starlette

from ...agents.debate.chat import Reply
from ...runtime.config import ModelSettings
from ...runtime.engines.interface import Request
from ...runtime.engines.model_files import local_model
from ...runtime.engines.opening import open_engine
from ...runtime.hosting.actors import RemoteActor
from ...runtime.hosting.hardware import Hardware
from ...runtime.private_apis import keep_serve_on_loopback
from ...runtime.progress import console
from ...runtime.steering.vectors import Vector
from ...runtime.store.folder import Folder
from ...runtime.teams.spec import TeamSpec
from ..config import ServeSettings
from .api import Endpoint
from .controls import Controls
from .debate import DebateEngine
from .keys import Keys
from .replies import Traffic

_DOORWAY = 1024
_LIFETIME: dict[str, Any] = {
    "max_constructor_retry_count": 1,  # A model that fails to load will fail again.
    "graceful_shutdown_wait_loop_s": 0.2,
    "graceful_shutdown_timeout_s": 5,
}


class Replica:
    async def __init__(  # pyright: ignore[reportGeneralTypeIssues]  Serve awaits a constructor.
        self,
        model: ModelSettings,
        vectors: Mapping[str, Vector],
        state: Folder | None,
        settings: ServeSettings,
        keys: Keys,
        debaters: Any,
        most_requests: int,
    ) -> None:
        from transformers import AutoTokenizer

        keep_serve_on_loopback(ray.util.get_node_ip_address())
        controls = Controls(vectors, state, path := local_model(model.name))
        self.engine = await open_engine(model, steerable=bool(keys.admin or controls.read().vectors))
        debate = debaters and RemoteActor(debaters)
        tokenizer, traffic = AutoTokenizer.from_pretrained(path), Traffic(most_requests, self._count)
        self._tokens = metrics.Counter("moot_served_tokens", "Tokens in finished replies.", ("kind",))
        self.endpoint = Endpoint(self.engine, tokenizer, controls, settings, keys, debate, traffic)

    def _count(self, reply: Reply) -> None:
        for kind, tokens in {"prompt": reply.prompt_tokens, "completion": reply.completion_tokens}.items():
            if tokens:
                self._tokens.inc(tokens, {"kind": kind})

    def __serve_build_asgi_app__(self) -> Starlette:
        return self.endpoint.app()

    async def check_health(self) -> None:
        """Serve replaces the replica if this raises. Only an engine with its own processes can die."""
        if check := getattr(self.engine, "check_health", None):
            await check()

    async def __del__(self) -> None:
        if hasattr(self, "engine"):
            await self.engine.close()


class Debaters:
    """Apart from the replicas, so that the debate's models take memory only while it is in use."""

    def __init__(self, team: TeamSpec) -> None:
        keep_serve_on_loopback(ray.util.get_node_ip_address())
        self.debate = DebateEngine(team)

    async def generate(self, request: Request) -> Reply:
        return await self.debate.generate(request)

    async def __del__(self) -> None:
        await self.debate.close()


def application(
    model: ModelSettings,
    vectors: Mapping[str, Vector],
    state: Folder | None,
    settings: ServeSettings,
    keys: Keys,
    team: TeamSpec | None,
) -> Application:
    hardware, bounds = Hardware.of_cluster(), settings.replicas
    slots, share = model.slots(model.engine_kind(hardware.gpus > 0)), hardware.resources(model, bounds.max)
    hardware.check_fit([model.varied(replicas=bounds)])
    size: dict[str, Any] = {"num_replicas": bounds.min}
    if bounds.max > bounds.min:
        scaling = {
            "min_replicas": bounds.min,
            "max_replicas": bounds.max,
            "target_ongoing_requests": slots / 2,
        }
        size = {"autoscaling_config": scaling}
    deployment = serve.deployment(
        serve.ingress()(Replica),
        ray_actor_options=dict(share),
        # A full replica refuses in OpenAI's shape, and still takes the operator's calls. Serve would not.
        max_ongoing_requests=slots + settings.max_queued + _DOORWAY,
        max_queued_requests=_DOORWAY,
        **size,
        **_LIFETIME,
    )
    debaters = team and _debaters(team, settings, hardware.beside(share["num_gpus"] * bounds.max))
    return deployment.bind(model, vectors, state, settings, keys, debaters, slots + settings.max_queued)


def _debaters(team: TeamSpec, settings: ServeSettings, spare: Hardware) -> Any:
    embedded = {s.model.key: s.model.varied(replicas=1) for s in team.speakers if not s.model.url}.values()
    gpus = max((spare.resources(model, 1)["num_gpus"] for model in embedded), default=0)
    if gpus and (len(embedded) > 1 or not spare.fits(embedded)):
        console.print(
            "The explicit debate is not served: it needs a spare GPU, and all but one model behind URLs."
        )
        return None
    threads = {"env_vars": {"OMP_NUM_THREADS": str(int(min(spare.node_cpus, default=1)) or 1)}}
    return serve.deployment(
        Debaters,
        ray_actor_options={"num_cpus": 0, "num_gpus": gpus, "runtime_env": threads},
        autoscaling_config={"min_replicas": 0, "max_replicas": 1},
        max_ongoing_requests=settings.max_queued,
        **_LIFETIME,
    ).bind(team)
