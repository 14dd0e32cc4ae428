"""A whole run: its folder, its format, and the run that it takes earlier stages from."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from ...agents.errors import InputError
from .folder import Folder
from .lease import lease
from .stage import StageFolder

FORMAT = 1
_LIBRARIES = ("moot", "ray", "torch", "transformers", "trl", "peft", "deepspeed", "vllm", "openai")


class Run(Folder):
    @property
    def about(self) -> dict[str, Any]:
        if not self.exists("run.json"):
            raise InputError(f"{self} is not a Moot run folder: it has no run.json.")
        about = self.read_json("run.json")
        if about["format"] > FORMAT:
            raise InputError(
                f"{self} has format {about['format']} and this Moot reads {FORMAT}: upgrade Moot."
            )
        return about

    @property
    def parent(self) -> "Run | None":
        url = self.about["from"]
        return Run(url) if url else None

    def stage(self, name: str) -> StageFolder:
        """A stage of this run's own, to write to."""
        return StageFolder(f"{self.url}/{name}")

    def find(self, name: str) -> StageFolder | None:
        """A stage to read: this run's, or else that of the run which it started from."""
        parent = self.parent
        if (stage := self.stage(name)).exists("stage.json"):
            return stage
        return parent and parent.find(name)

    def arms(self, study: str) -> dict[str, StageFolder]:
        """A study's own stages by path: one for each method on each task, or arm under each condition."""
        paths = [f"{study}/{outer}" for outer in (self / study).names()]
        stages = {
            f"{path}/{name}": self.stage(f"{path}/{name}") for path in paths for name in (self / path).names()
        }
        return {path: stage for path, stage in stages.items() if stage.exists("stage.json")}

    def finished(self, name: str) -> StageFolder:
        stage = self.find(name)
        if stage is None or stage.result is None:
            raise InputError(f"{self} has no finished {name} stage: run `moot {name}` first, or give --from.")
        return stage

    @contextmanager
    def writing(self, parent: "Run | None" = None) -> Iterator[None]:
        """Be this run's only writer, creating it if need be."""
        if parent and parent.about and parent.url == self.url:
            raise InputError("--from names the run itself: leave it out, or choose another --out.")
        if not self.exists("run.json") and set(self.names()) - {"lease"}:
            raise InputError(f"{self} is not empty and is not a Moot run: choose another --out.")
        with lease(self):
            if not self.exists("run.json"):
                self.write_json(
                    "run.json", {"format": FORMAT, "from": parent and parent.url, "versions": _versions()}
                )
            elif parent and self.about["from"] != parent.url:
                raise InputError(
                    f"{self} started from {self.about['from'] or 'nothing'}, so --from cannot change."
                )
            assert self.about
            yield


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions
