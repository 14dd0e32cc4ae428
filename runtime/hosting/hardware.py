"""What a cluster has, and what each loaded copy of a model asks of it."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from importlib.metadata import packages_distributions, version
from math import floor
from typing import Self, TypedDict

from ...agents.errors import InputError
from ..config import ModelSettings


class Resources(TypedDict):
    """An actor's options, as Ray names them."""

    num_cpus: float
    num_gpus: float


@dataclass(frozen=True)
class Hardware:
    node_cpus: tuple[float, ...]
    """The cores of each node that lends any."""
    gpus: float
    can_grow: bool
    """Whether waiting for resources makes sense. Nothing joins a private Ray."""
    gpus_taken: float = 0
    cpus_taken: bool = False

    @classmethod
    def of_cluster(cls) -> Self:
        """Call it inside a Ray session."""
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cpus = tuple(node["CPU"] for node in nodes if node.get("CPU"))
        return cls(cpus, sum(node.get("GPU", 0) for node in nodes), "RAY_ADDRESS" in os.environ)

    def beside(self, gpus: float) -> Self:
        """What is left beside work that takes all the cores or, where there are GPUs, this many of them."""
        return replace(self, cpus_taken=True, gpus_taken=gpus if self.gpus else 0)

    def resources(self, model: ModelSettings, copies: int) -> Resources:
        """For one copy of a model, among `copies` of all models. Ray gives torch a thread for each core."""
        gpus = self._gpus_for(model)
        if gpus or self.cpus_taken:
            return Resources(num_cpus=0, num_gpus=gpus)
        nodes = self.node_cpus or (1,)  # A cluster with no cores yet is asked for one.
        share = min(nodes) / -(-copies // len(nodes))
        return Resources(num_cpus=floor(share) or floor(share * 100) / 100, num_gpus=0)

    def gpus_needed(self, models: Collection[ModelSettings]) -> float:
        return self.gpus_taken + sum(self._gpus_for(model) * model.replicas.min for model in models)

    def fits(self, models: Collection[ModelSettings]) -> bool:
        return self.gpus_needed(models) <= self.gpus + 1e-6

    def check_fit(self, models: Collection[ModelSettings]) -> None:
        if not (self.fits(models) or self.can_grow):
            raise InputError(
                f"The models need {self.gpus_needed(models):g} GPUs and there are {self.gpus:g}: lower "
                "model.replicas, model.tensor_parallel or model.gpu_share, or serve a model behind model.url."
            )

    def _gpus_for(self, model: ModelSettings) -> float:
        """`tensor_parallel` is taken at its word, so that a cluster with no GPU yet is asked for some."""
        if model.url:
            return 0
        if model.tensor_parallel > 1:
            return model.tensor_parallel
        return model.gpu_share if self.gpus or (model.engine == "vllm" and _vllm_needs_gpu()) else 0


def _vllm_needs_gpu() -> bool:
    return not any("cpu" in f"{name}{version(name)}" for name in packages_distributions().get("vllm", []))
