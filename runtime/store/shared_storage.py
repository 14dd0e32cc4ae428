"""Refusing a run folder that a cluster would lose or could not share."""

import os
from contextlib import suppress
from pathlib import Path

from ...agents.errors import InputError
from ..hosting.nodes import ask_nodes, living_nodes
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
    if "RAY_ADDRESS" not in os.environ:
        return

    def look() -> bool:
        with suppress(InputError):
            return Folder(url).exists("run.json")
        return False

    url = run.url
    with ray_session():
        seen = ask_nodes(look, nodes := living_nodes())
    if blind := [node["NodeManagerAddress"] for node, found in zip(nodes, seen, strict=True) if not found]:
        fix = (
            _FIX if run.is_local else "set the store's credentials on every node, or in the job's runtime_env"
        )
        raise InputError(f"The node at {blind[0]} cannot see {run}: {fix}.")
