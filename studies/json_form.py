"""A study's result as the JSON that commands print and runs store."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import partial, update_wrapper
from math import nan
from typing import Annotated, Any, ParamSpec, TypeVar, get_origin

from .stats import Statistic

_T = TypeVar("_T")
_P = ParamSpec("_P")

Inline = Annotated[_T, "inline"]
"""Marks a field whose own fields are written among those of its owner."""


def to_json(result: object) -> Any:
    """A `Statistic` is two keys, `name` and `name_interval`. A field left at a default of None has no key."""
    if isinstance(result, list | tuple):
        return [to_json(each) for each in result]
    if isinstance(result, dict):
        return {key: to_json(each) for key, each in result.items()}
    if not is_dataclass(result):
        return result
    written = {}
    for field in fields(result):
        value = getattr(result, field.name)
        if value is None and field.default is None:
            continue
        if isinstance(value, Statistic):
            written[field.name] = value.value if value.known else None
            written[f"{field.name}_interval"] = to_json(value.interval)
        elif get_origin(field.type) is Annotated:
            written |= to_json(value)
        else:
            written[field.name] = to_json(value)
    return written


def with_statistics(stored: Any) -> Any:
    """Stored JSON, with a `Statistic` under each key that has an interval beside it."""
    if isinstance(stored, list):
        return [with_statistics(each) for each in stored]
    if not isinstance(stored, dict):
        return stored
    found = {}
    for name, value in stored.items():
        if f"{name}_interval" in stored:
            ends = stored[f"{name}_interval"]
            found[name] = Statistic(nan if value is None else value, (ends[0], ends[1]) if ends else None)
        else:
            found[name] = with_statistics(value)
    return found


def returning_json(study: Callable[_P, object]) -> Callable[_P, dict[str, Any]]:
    """The public form of a study: it takes the same arguments, and returns what `--json` prints."""
    return update_wrapper(partial(_call_for_json, study), study)  # Unlike a closure, this can be pickled.


def _call_for_json(study: Callable[..., object], /, *arguments: Any, **options: Any) -> dict[str, Any]:
    return to_json(study(*arguments, **options))
