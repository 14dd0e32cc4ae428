"""Writing a recipe as a file that a person can read and edit."""

from collections.abc import Mapping
from typing import Any

import tomli_w

from ..config import Recipe


def as_toml(stored: Mapping[str, Any]) -> str:
    """A recipe in its stored form, which holds no secret, without the keys that are at their defaults."""
    usual: dict[str, Any] = Recipe(method=stored["method"]).stored() | {"method": Recipe().method}
    tables = {}
    for name, value in stored.items():
        # A table inside a section stays whole, because its keys' defaults may depend on one another.
        if isinstance(value, dict) and usual[name]:
            value = {key: item for key, item in value.items() if item != usual[name].get(key)}
        if value not in (usual[name], {}):
            tables[name] = value
    return tomli_w.dumps(_without_nulls(tables))


def _without_nulls(value: Any) -> Any:
    """TOML has none, and a key that is left out is unset."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
