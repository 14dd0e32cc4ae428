"""Users' own functions, named in a recipe as `module:function`."""

from collections.abc import Callable, Mapping
from inspect import isawaitable
from pkgutil import resolve_name
from typing import Any

from .errors import InputError, suggest

USER_MODULES: set[str] = set()
"""The modules loaded so far, which the runtime sends along to machines that do not have them."""


def load_function(name: str, built_in: Mapping[str, Callable[..., Any]] | None = None) -> Callable[..., Any]:
    if built_in and name in built_in:
        return built_in[name]
    if ":" not in name:
        hint = f" {suggest(name, built_in)}" if built_in else ""
        raise InputError(f"'{name}' is not built in, and not of the form module:function.{hint}")
    try:
        function = resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot load '{name}' ({error}). Its file goes beside the recipe.") from None
    if not callable(function):
        raise InputError(f"'{name}' is not a function.")
    USER_MODULES.add(name.partition(":")[0])
    return function


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that may or may not be async."""
    result = function(*arguments)
    return await result if isawaitable(result) else result
