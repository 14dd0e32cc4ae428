"""The base of every recipe section."""

from typing import Any

from pydantic import BaseModel, ConfigDict

OPERATIONAL = "operational"
"""Put in `Annotated` on a setting that changes how fast or how much is done, never a result."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    def identity(self) -> dict[str, Any]:
        """The settings that shape results, which a resumed stage must repeat."""
        return {
            name: _identity(getattr(self, name))
            for name, field in type(self).model_fields.items()
            if OPERATIONAL not in field.metadata
        }


def _identity(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.identity()
    if isinstance(value, dict):
        return {key: _identity(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_identity(item) for item in value]
    return value
