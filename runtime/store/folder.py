"""The run folder: one subfolder for each stage, local or at any fsspec URL."""

import glob
import json
import os
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ...agents.errors import InputError


class Folder:
    """A folder in which a file appears whole or not at all. It can be sent to an actor."""

    def __init__(self, url: str | Path) -> None:
        try:
            self.fs, self.path = fsspec.url_to_fs(str(url))
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {url}: {error}.") from None
        self.is_local = isinstance(self.fs, LocalFileSystem)
        self.url: str = self.path if self.is_local else self.fs.unstrip_protocol(self.path)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.url,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Folder) and self.url == other.url

    def __hash__(self) -> int:
        return hash(self.url)

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.url}/{name}")

    def exists(self, name: str = "") -> bool:
        self.fs.invalidate_cache()
        try:
            return self.fs.exists(f"{self.path}/{name}")
        except Exception as error:  # Every use of a store starts here, and each store has errors of its own.
            raise InputError(f"Cannot reach {self} ({error}): check its address and credentials.") from None

    def names(self) -> list[str]:
        """What is directly inside, without the hidden files of unfinished writes."""
        self.fs.invalidate_cache()
        paths = self.fs.ls(self.path, detail=False) if self.fs.isdir(self.path) else []
        return sorted(name for path in paths if not (name := path.rpartition("/")[2]).startswith("."))

    def glob(self, pattern: str) -> list[str]:
        return self.fs.glob(f"{glob.escape(self.path)}/{pattern}")

    def numbers(self) -> list[int]:
        """The numbered files inside, in order."""
        return sorted(int(name) for name in self.names() if name.isdigit())

    def read(self, name: str) -> bytes:
        return self.fs.cat_file(f"{self.path}/{name}")

    def write(self, name: str, data: bytes) -> None:
        if not self.is_local:
            self.fs.pipe_file(f"{self.path}/{name}", data)  # An object store's put is already atomic.
            return
        target = Path(self.path, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid4().hex}")
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())  # Or a power cut could leave the final name on an empty file.
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def create(self, name: str, data: bytes) -> bool:
        """Write a file only if nobody else has, and say whether it was written."""
        if self.is_local:
            self.fs.makedirs(self.path, exist_ok=True)
        try:
            with self.fs.open(f"{self.path}/{name}", "xb") as file:
                file.write(data)
        except OSError as error:
            # Each store has its own error for a file that is there already. A full disk leaves an empty one.
            if isinstance(error, FileExistsError) or (not self.is_local and self.exists(name)):
                return False
            raise
        return True

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError as error:
            raise InputError(f"{self}/{name} is damaged: {error}.") from None

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())

    def upload(self, local: str | Path) -> None:
        """Copy a local folder's contents here. They count only once the stage is marked finished."""
        self.fs.put(f"{local}/", f"{self.path}/", recursive=True)

    def remove_file(self, name: str) -> None:
        self.fs.rm_file(f"{self.path}/{name}")

    def remove(self) -> None:
        if self.exists():
            self.fs.rm(self.path, recursive=True)
