"""A stage's folder."""

import json
from collections.abc import Iterator
from typing import Any

from ...agents.errors import InputError
from .folder import Folder


class StageFolder(Folder):
    """A stage's folder. It remembers the settings and inputs that made it, and whether it finished."""

    def changes(self, identity: dict[str, Any]) -> list[str]:
        """How some settings and inputs differ from those that made the stage."""
        return list(_changes(self.read_json("stage.json"), json.loads(json.dumps(identity))))

    def check(self, identity: dict[str, Any]) -> None:
        """Refuse to add to results that something else shaped. A stage with no results yet takes anything."""
        if set(self.names()) <= {"stage.json", "planned.json", "failures.json"}:
            return
        if not self.exists("stage.json"):
            raise InputError(f"{self} holds files that Moot did not write: choose another --out.")
        if changes := self.changes(identity):
            raise InputError(
                f"{self} was made with other settings ({'; '.join(changes[:4])}). Put them back, or use a "
                "new --out, with --from to keep the earlier stages."
            )

    def begin(self, identity: dict[str, Any]) -> None:
        self.check(identity)
        self.write_json("stage.json", identity)

    def reopen(self) -> None:
        """Mark the stage unfinished, because there is more to add."""
        if self.exists("done.json"):
            self.fs.rm_file(f"{self.path}/done.json")

    def finish(self, result: dict[str, Any]) -> None:
        self.write_json("done.json", result)

    @property
    def result(self) -> dict[str, Any] | None:
        """What the stage reported when it finished, or None until then."""
        return self.read_json("done.json") if self.exists("done.json") else None


def _changes(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _changes(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        yield f"{key} was {json.dumps(old):.80} and is now {json.dumps(new):.80}"
