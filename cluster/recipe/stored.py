"""The recipe that a run keeps. Anyone may have written it, so it is trusted only if this user's Moot did."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NoReturn, Self

from ...agents.errors import InputError
from ...agents.plugins import FunctionRef
from ...agents.urls import SECRET_REMOVED, without_secrets
from ...runtime.progress import console
from ...runtime.store.run import Run
from ..config import Recipe
from .loading import expanded, replace_functions, replace_tools, tables_in

FILE = "recipe.json"
_OWN_FUNCTIONS = ("moot.agents.spite:insults",)
# Keys that could run code, send something elsewhere or open the endpoint to others.
_POWERS = {
    "serve": ("host", "api_key_env", "admin_key_env", "state"),
    "train": ("report_to",),
}


@dataclass(frozen=True)
class StoredRecipe:
    run: Run
    data: dict[str, Any]
    trusted: bool

    @classmethod
    def of(cls, run: Run, trust: bool = False) -> Self | None:
        if not run.exists(FILE):
            return None
        content = run.read(FILE)
        try:
            data = dict(json.loads(content))
        except (ValueError, TypeError) as error:
            raise InputError(f"{run}/{FILE} is damaged: {error}.") from None
        return cls(run, data, trust or _receipt(content).exists())

    def usable(self, overridden: Collection[str] = ()) -> dict[str, Any]:
        """Its tables, from which an untrusted recipe can run no code and send no key.

        `overridden` are the keys that the user has given. A URL of the user's own gets the usual key.
        """
        if self.trusted:
            return self.data
        data, defaults = expanded(self.data), Recipe().stored()
        data.pop("module_paths", None)
        replace_tools(data, lambda name: self._refused(str(name), "tool"))
        replace_functions(data, lambda name: name if name in _OWN_FUNCTIONS else self._refused(name))
        ignored = []
        for section, keys in _POWERS.items():
            for key in keys if isinstance(data.get(section), dict) else ():
                if data[section].pop(key, defaults[section][key]) != defaults[section][key]:
                    ignored.append(f"{section}.{key}")
        for table in list(tables_in(data)):
            if table.keys() & {"url", "api_key_env"}:
                table["api_key_env"] = ""
            for key, is_harmless in _HARMLESS.items():
                if isinstance(given := table.get(key), dict):
                    table[key] = {name: value for name, value in given.items() if is_harmless(name, value)}
                    ignored += [f"{key}.{name}" for name in given.keys() - table[key].keys()]
        if "model.url" in overridden and isinstance(data.get("model"), dict):
            data["model"].pop("api_key_env", None)
        if ignored:
            console.print(
                f"Without --trust, these keys of {self.run}/{FILE} are ignored: {', '.join(ignored)}."
            )
        return data

    def _refused(self, name: str, noun: str = "function") -> str:
        def refuse() -> NoReturn:
            raise InputError(
                f"{self.run}/{FILE} names the {noun} '{name}', and you did not make that run with this "
                "Moot. Give --trust to run its code, or name a recipe of your own."
            )

        return FunctionRef(name, refuse)


def store_recipe(run: Run, recipe: Recipe, trusted: bool) -> None:
    data = recipe.stored()
    for table in tables_in(data):
        if isinstance(source := table.get("source"), str) and without_secrets(source) != source:
            table["source"] = without_secrets(source) + SECRET_REMOVED
    content = (json.dumps(data, indent=2) + "\n").encode()
    if trusted:
        with suppress(OSError):  # With no home to write to, later commands need the recipe or --trust.
            _receipt(content).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            _receipt(content).touch()
    run.write(FILE, content)


def _receipt(content: bytes) -> Path:
    """The file, outside every run, whose presence says that this user wrote exactly this recipe."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "moot/recipes" / sha256(content).hexdigest()


def _is_size(name: str, value: object) -> bool:
    return name.startswith(("max_", "gpu_")) and isinstance(value, int | float)


def _reads_no_variable(_name: str, value: object) -> bool:
    return "${" not in str(value)


_HARMLESS = {"vllm": _is_size, "headers": _reads_no_variable, "query": _reads_no_variable}
