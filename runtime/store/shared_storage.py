"""Refusing a run folder that a cluster would lose or could not share."""

import os
from pathlib import Path

from ...agents.errors import InputError
from ..ray_session import ray_session
from .folder import Folder

_FIX = "give --out a shared mount's absolute path, or a URL such as s3://bucket/run"


def is_in_job_folder(path: str | Path) -> bool:
    """Whether a path lies in the copy of the working folder that Ray makes for a job, and later deletes."""
    return {"runtime_resources", "working_dir_files"} <= set(Path(path).resolve().parts)


def check_kept(run: Folder) -> None:
    if run.is_local and is_in_job_folder(run.path):
        raise InputError(f"{run} is in the job's temporary working folder, which Ray deletes: {_FIX}.")


def check_uploaded(file: str) -> None:
    if (
        is_in_job_folder(Path.cwd())
        and is_in_job_folder(file)
        and "://" not in file
        and not Path(file).exists()
    ):
        raise InputError(
            f"{file} is not in the job's working folder. Ray uploads nothing that .gitignore or .rayignore "
            "lists: take it off the list, or put it on shared storage."
        )


def check_shared(run: Folder) -> None:
    """Have every node of the user's cluster look for the run. A private Ray has only this machine."""
    if not run.is_local or "RAY_ADDRESS" not in os.environ:
        return
    marker, here = Path(run.path, "run.json"), Path.cwd()
    with ray_session():
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        look = ray.remote(num_cpus=0)(lambda: marker.is_file())
        nodes = [node for node in ray.nodes() if node["Alive"]]
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
        seen = ray.get([look.options(scheduling_strategy=place).remote() for place in places])
        # Nodes that share a machine have now each unpacked the job's working folder over this one.
        os.chdir(here)
    if blind := [node["NodeManagerAddress"] for node, found in zip(nodes, seen, strict=True) if not found]:
        raise InputError(f"The node at {blind[0]} cannot see {run}: {_FIX}.")
