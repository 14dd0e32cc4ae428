"""Prints docs/reference.md from the recipe's models: `python docs/make_reference.py > docs/reference.md`."""

import json
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from moot.cluster.config import Recipe


def section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def pages(section: type[BaseModel], name: str, seen: dict[type[BaseModel], str]) -> Iterator[str]:
    """A table for a section, and then for each section inside it that has had none."""
    rows, inner = [], []
    for key, field in section.model_fields.items():
        meaning, default = " ".join((field.description or "").split()), field.default
        if part := section_in(field.annotation):
            path = f"{name}.{key}".lstrip(".") + ".NAME" * (get_origin(field.annotation) is dict)
            if part not in seen:
                seen[part] = path
                inner.append((part, path))
            meaning += f" See [`{seen[part]}`](#{seen[part].replace('.', '').lower()})."
        if isinstance(default, BaseModel):
            default = default.model_dump(exclude_unset=True)
        empty = field.is_required() or default in (None, (), {})
        rows.append(f"| `{key}` | {'' if empty else f'`{json.dumps(default)}`'} | {meaning} |")
    yield "\n".join([f"## {name or 'Top level'}\n", "| Key | Default | Meaning |", "|---|---|---|", *rows])
    for part, path in inner:
        yield from pages(part, path, seen)


if __name__ == "__main__":
    opening = (
        "# Recipe reference\n\nEvery key of a [recipe](recipes.md). This page is generated from the code."
    )
    print(opening, *pages(Recipe, "", {}), sep="\n\n")
