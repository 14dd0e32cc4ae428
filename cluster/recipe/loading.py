"""Reading a recipe: defaults, then a TOML file, then `--set` overrides."""

import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ...agents.errors import InputError, suggest
from ...trainers.grpo.rewards import NO_JUDGE, Rewards, needs_judges
from ..config import Recipe

SHIPPED = Path(__file__).parents[1] / "recipes"
# A table that a single string can stand for, and the key that the string is.
_SHORTHAND = {"model": "name", "task": "source", "tasks": "source"}


def load_recipe(
    source: str | Path | Mapping[str, Any] | None = None, overrides: Sequence[str] | Mapping[str, Any] = ()
) -> Recipe:
    """A recipe from a file, a shipped name or a dictionary. Overrides are `a.b=c` or a dictionary."""
    data = _read(str(source)) if isinstance(source, str | Path) else _copy(source or {})
    changes = overrides.items() if isinstance(overrides, Mapping) else map(parse_override, overrides)
    for key, value in changes:
        _put(data, key, _copy(value, key.rpartition(".")[2]))
    _anchor(data, Path.cwd())
    try:
        recipe = Recipe.model_validate(data)
    except ValidationError as error:
        raise InputError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None
    recipe.team()  # Finds unknown personas, protocols and functions now, before any model loads.
    Rewards.of(recipe.grpo)
    if needs_judges(recipe.grpo) and not recipe.judges:
        raise InputError(NO_JUDGE)
    if recipe.sweep.suppress and not recipe.judges:
        raise InputError("sweep.suppress needs a judge of the trait: add a [judges.NAME] section.")
    return recipe


def parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes key=value, such as debate.rounds=3, not '{override}'.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text


def _read(source: str) -> dict[str, Any]:
    shipped = {path.stem: path for path in SHIPPED.glob("*.toml")}
    path = Path(source) if Path(source).is_file() else shipped.get(source)
    if path is None:
        raise InputError(f"'{source}' is neither a file nor a shipped recipe. {suggest(source, shipped)}")
    try:
        data = _copy(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    _anchor(data, path.resolve().parent)
    return data


def _copy(value: Any, key: str = "") -> Any:
    """A deep copy with shorthands written out, so that an override can reach inside them."""
    if isinstance(value, Mapping):
        return {name: _copy(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_copy(item, key) for item in value]
    return {_SHORTHAND[key]: value} if isinstance(value, str) and key in _SHORTHAND else value


def _put(data: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        if data.get(section) is None:
            data[section] = {}
        if not isinstance(data := data[section], dict):
            raise InputError(f"Cannot set {key}, because {section} is a value and not a table.")
    if isinstance(value, dict) and isinstance(data.get(last), dict):
        for name, item in value.items():
            _put(data[last], name, item)
    else:
        data[last] = value


def _anchor(data: dict[str, Any], folder: Path) -> None:
    """Make the files and modules that a recipe names in `folder` findable from anywhere."""
    for table, key in _paths(data):
        if (folder / table[key]).exists() and ("." in table[key] or "/" in table[key] or key != "source"):
            table[key] = str((folder / table[key]).resolve())
    if folder != SHIPPED and str(folder) not in sys.path:
        sys.path.append(str(folder))


def _paths(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key in ("source", "student", "name") and isinstance(item, str) and 0 < len(item) < 250:
                if not value.get("url"):
                    yield value, key
            else:
                yield from _paths(item)
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item)


def _explain(error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        word, siblings = str(error["loc"][-1]), _section(error["loc"][:-1]).model_fields
        elsewhere = [path for path in _keys(Recipe) if path.rpartition(".")[2] == word]
        hint = f"Did you mean {' or '.join(elsewhere[:3])}?" if elsewhere else suggest(word, siblings)
        return f"{key} is not a recipe key. {hint}"
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "literal_error":
        name = next(part for part in reversed(error["loc"]) if isinstance(part, str))
        section = _section(error["loc"][: error["loc"].index(name)])
        choices = map(str, _choices(section.model_fields[name].annotation))
        return f"{key} cannot be {error['input']!r}. {suggest(str(error['input']), choices)}"
    shown = "" if isinstance(error["input"], dict) or "url" in key else f" cannot be {error['input']!r:.80}"
    return f"{key}{shown}: {message[0].lower()}{message[1:]}."


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _section(location: Sequence[int | str]) -> type[BaseModel]:
    section: type[BaseModel] = Recipe
    for part in location:
        if field := section.model_fields.get(str(part)):
            section = _model_in(field.annotation) or section
    return section


def _keys(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        if (inner := _model_in(field.annotation)) and inner is field.annotation:
            yield from _keys(inner, f"{prefix}{name}.")


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in _choices(argument)]
