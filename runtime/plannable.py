"""Settings that are planned for the GPUs at hand, unless the user sets them."""

from collections.abc import Collection
from typing import Any, Self

from ..agents.sections import Settings

PLANNED = "planned"
"""Put in `Annotated` on such a setting. Its default is for a CPU."""


class Plannable(Settings):
    @classmethod
    def planned_keys(cls) -> list[str]:
        return [name for name, field in cls.model_fields.items() if PLANNED in field.metadata]

    def is_set(self, key: str) -> bool:
        return key in self.model_fields_set

    def planned(self, **values: Any) -> Self:
        """With these values for the keys that are not set."""
        return self.varied(**{key: value for key, value in values.items() if not self.is_set(key)})

    def without(self, keys: Collection[str]) -> Self:
        return self.model_validate({key: value for key, value in self.given().items() if key not in keys})

    def stored(self) -> dict[str, Any]:
        """Without what is left to the plan, which a later command makes anew for its own GPUs."""
        left = {key for key in self.planned_keys() if not self.is_set(key)}
        return {key: value for key, value in super().stored().items() if key not in left}
