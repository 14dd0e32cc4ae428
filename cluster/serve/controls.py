"""Live control of steering: a log of changes on shared storage, which every replica follows.

A replica never steers from a reading that is older than `FRESH`, and a change waits that long before it is
acknowledged. So any request sent afterwards gets the change, on any replica, with no process in charge.
"""

import asyncio
import hashlib
import json
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import TypedDict, final

import numpy as np

from ...agents.errors import InputError, suggest
from ...runtime.steering.files import parse_vector
from ...runtime.steering.vectors import NAME, Steering, Vector
from ...runtime.store.folder import Folder
from .protocol import ApiError

FRESH = 0.5
MOST_VECTORS = 64


@final
class FileChange(TypedDict):
    name: str
    file: str | None
    """Where the uploaded vector is kept, or None when it is deleted."""


@final
class DefaultChange(TypedDict):
    name: str
    strength: float
    locked: bool


SteeringChange = FileChange | DefaultChange


@dataclass
class SteeringState:
    """The vectors at one moment, with the operator's strengths."""

    vectors: dict[str, Vector]
    defaults: dict[str, float] = field(default_factory=dict)
    locked: set[str] = field(default_factory=set)

    def require(self, name: str, status: int = 400) -> None:
        if name not in self.vectors:
            hint = suggest(name[:80], self.vectors) if self.vectors else "This server has none."
            raise ApiError(status, f"There is no steering vector '{name:.80}'. {hint}", "steering")

    def steering(
        self, asked: Mapping[str, float], all_tokens: bool = False, project_out: Collection[str] = ()
    ) -> Steering | None:
        """A request's strengths over the defaults."""
        for name in project_out:
            self.require(name)
            if name in self.locked:
                raise ApiError(403, f"'{name}' is locked, so it cannot be projected out.", "project_out")
        for name, strength in asked.items():
            self.require(name)
            if name in self.locked and strength != self.defaults[name]:
                raise ApiError(
                    403, f"The strength of '{name}' is locked at {self.defaults[name]:g}.", "steering"
                )
        active = sorted((name, value) for name, value in (self.defaults | dict(asked)).items() if value)
        strengths = tuple((self._apart(name), value) for name, value in active)
        removed = tuple(map(self._apart, sorted(set(project_out))))
        return Steering(strengths, all_tokens, removed) if strengths or removed else None

    def _apart(self, name: str) -> Vector:
        """A vector less its part along the locked ones. Agents' vectors can sum to each other's opposite."""
        vector = self.vectors[name]
        if name in self.locked or not self.locked:
            return vector
        held_DK = np.stack([self.vectors[each].values for each in sorted(self.locked)], axis=1)
        along_D = held_DK @ np.linalg.lstsq(held_DK, vector.values)[0]
        rest_D = (vector.values - along_D).astype(np.float32)
        # Rounding leaves a little of a vector that lies wholly along them, and it points anywhere.
        negligible = np.linalg.norm(rest_D) <= 1e-4 * np.linalg.norm(along_D)
        return Vector(name, vector.layer, np.zeros_like(rest_D) if negligible else rest_D)


class Controls:
    def __init__(self, vectors: Mapping[str, Vector], state: Folder | None, model_path: str) -> None:
        """`vectors` are those that the server starts with, and `state` holds what has changed since."""
        self._first, self._state, self._model_path = vectors, state, model_path
        self._changes: dict[int, SteeringChange] = {}
        self._current, self._read_at, self._reading = SteeringState(dict(vectors)), -FRESH, asyncio.Lock()

    async def current(self) -> SteeringState:
        asked_at = time.monotonic()
        if self._state and asked_at - self._read_at >= FRESH:
            async with self._reading:
                if asked_at - self._read_at >= FRESH:
                    started = time.monotonic()
                    try:
                        await asyncio.to_thread(self.read)
                    except (OSError, InputError):
                        raise ApiError(503, "The steering settings cannot be read just now.") from None
                    self._read_at = started
        return self._current

    def read(self) -> SteeringState:
        """Follow the log. An entry that is not whole has not been acknowledged, and is tried again later."""
        if not self._state:
            return self._current
        log, changes = self._state / "changes", dict(self._changes)
        for number in set(log.numbers()) - changes.keys():
            with suppress(ValueError):
                changes[number] = json.loads(log.read(str(number)))
        if len(changes) > len(self._changes):
            self._current, self._changes = self._replay(self._state, changes), changes
        return self._current

    async def upload(self, name: str, data: bytes) -> None:
        state, vectors = self._writable(), (await self.current()).vectors
        if not NAME.fullmatch(name):
            raise ApiError(400, "A vector's name has up to 64 letters, digits, '_', '-' and '.'.", "name")
        if name not in vectors and len(vectors) >= MOST_VECTORS:
            raise ApiError(400, f"This server holds {MOST_VECTORS} vectors already: delete one.")
        try:
            parse_vector(name, data, self._model_path, "The upload")
        except InputError as error:
            raise ApiError(400, str(error)) from None
        file = f"vectors/{hashlib.sha256(data).hexdigest()}.safetensors"
        await asyncio.to_thread(state.write, file, data)
        await self._record({"name": name, "file": file})

    async def delete(self, name: str) -> None:
        (await self.current()).require(name, 404)
        await self._record({"name": name, "file": None})

    async def set_default(self, name: str, strength: float, locked: bool) -> None:
        (await self.current()).require(name, 404)
        await self._record({"name": name, "strength": strength, "locked": locked})

    def _writable(self) -> Folder:
        if not self._state:
            raise ApiError(409, "This server has nowhere to keep changes: start it with serve.state set.")
        return self._state

    async def _record(self, change: SteeringChange) -> None:
        log, entry = self._writable() / "changes", json.dumps(change).encode()

        def append() -> None:
            last = max(log.numbers(), default=0)
            next(number for number in count(last + 1) if log.create(str(number), entry))

        await asyncio.to_thread(append)
        await asyncio.sleep(FRESH)

    def _replay(self, state: Folder, changes: Mapping[int, SteeringChange]) -> SteeringState:
        sources: dict[str, Vector | str] = dict(self._first)
        settings: dict[str, DefaultChange] = {}
        for _, change in sorted(changes.items()):
            name = change["name"]
            if "file" not in change:
                if name in sources:
                    settings[name] = change
            elif change["file"]:
                sources[name] = change["file"]
            else:
                sources.pop(name, None)
                settings.pop(name, None)

        def loaded(name: str, source: Vector | str) -> Vector:
            if isinstance(source, Vector):
                return source
            return parse_vector(name, state.read(source), self._model_path, f"{state}/{source}")

        return SteeringState(
            {name: loaded(name, source) for name, source in sources.items()},
            {name: change["strength"] for name, change in settings.items()},
            {name for name, change in settings.items() if change["locked"]},
        )
