"""A recipe's mistakes, each as a sentence with a suggestion."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from ...agents.errors import suggest
from ..config import Recipe


def explain(error: ErrorDetails) -> str:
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
    return f"{key}{shown}: {message[0].lower()}{message[1:]}{'' if message.endswith('?') else '.'}"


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
