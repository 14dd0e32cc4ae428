"""The base of every recipe section."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

OPERATIONAL = "operational"
"""Put in `Annotated` on a setting that changes how fast or how much is done, never a result."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    def updated(self, changes: Self | None) -> Self:
        """These settings, with the keys that `changes` was given explicitly."""
        given = {name: getattr(changes, name) for name in changes.model_fields_set} if changes else {}
        return self.model_copy(update=given)

    def stored(self) -> dict[str, Any]:
        """Every value, as JSON, but only the given keys of an optional section, which lies over another."""
        stored = self.model_dump(mode="json")
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if isinstance(value, Settings):
                optional = field.default is None
                stored[name] = (
                    value.model_dump(mode="json", exclude_unset=True) if optional else value.stored()
                )
            elif isinstance(value, dict):
                stored[name] = {k: v.stored() if isinstance(v, Settings) else v for k, v in value.items()}
        return stored

    def identity(self) -> dict[str, Any]:
        """The settings that shape results, which a resumed stage must repeat."""
        return {
            name: _identity(getattr(self, name))
            for name, field in type(self).model_fields.items()
            if OPERATIONAL not in field.metadata
        }


def listed(value: Any) -> Any:
    """Lets one string stand for a list of them."""
    return [value] if isinstance(value, str) else value


def _identity(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.identity()
    if isinstance(value, dict):
        return {key: _identity(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_identity(item) for item in value]
    return value
