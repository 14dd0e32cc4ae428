"""The base of every recipe section."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, ValidatorFunctionWrapHandler, WrapValidator
from pydantic.fields import FieldInfo

from .plugins import FUNCTION_NAME, FunctionRef

OPERATIONAL = "operational"
"""Put in `Annotated` on a setting that changes how fast or how much is done, never a result."""


@dataclass(frozen=True)
class EarlierDefault:
    """Put in `Annotated` on a setting whose default has changed, or is not what Moot did without it."""

    value: Any
    last_format: int
    """Runs of this format and older ones keep `value`."""


class Section(dict[str, Any]):
    """Settings as a stage records them, and which of them it is held to."""

    def __init__(
        self, values: Mapping[str, Any], unused: Collection[str] = (), optional: Collection[str] = ()
    ) -> None:
        super().__init__(values)
        self.unused = set(unused)
        """Those that are recorded but do not themselves shape the results, and so may change."""
        self.optional = set(optional)
        """Those that a record may lack, because it is older than they are."""

    def plus(
        self, values: Mapping[str, Any], unused: Collection[str] = (), optional: Collection[str] = ()
    ) -> "Section":
        return Section({**self, **values}, {*self.unused, *unused}, {*self.optional, *optional})


def _keep_function(value: Any, validate: ValidatorFunctionWrapHandler) -> str:
    if isinstance(value, FunctionRef):
        return value
    if callable(value):
        return FunctionRef.of_callable(value)
    name = validate(value)
    return FunctionRef.beside(name, None) if FUNCTION_NAME.fullmatch(name) else name


MaybeFunction = Annotated[str, WrapValidator(_keep_function)]
"""A setting that may be a user's `module:function`, or from Python the function itself."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    def given(self) -> dict[str, Any]:
        """The keys that were set explicitly."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def varied(self, **changes: Any) -> Self:
        """These settings with some changed, and validated again."""
        return self.model_validate(self.given() | changes) if changes else self

    def updated(self, changes: "Settings | None") -> Self:
        """These settings under an optional section that lies over them."""
        return self.varied(**changes.given()) if changes else self

    def as_of(self, format: int) -> Self:
        """With the defaults that runs of some format were made with, for the keys that were not set."""
        changes = {}
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            earlier = [each.value for each in _earlier_defaults(field) if format <= each.last_format]
            if earlier and name not in self.model_fields_set:
                kept = earlier[0]
            else:
                kept = _each_inside(value, lambda inner: inner.as_of(format))
            if kept != value:
                changes[name] = kept
        return self.varied(**changes)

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

    def unused(self) -> set[str]:
        """The keys that the values of the others make irrelevant."""
        return set()

    def section_of(self, *names: str) -> Section:
        whole = self.section()
        return Section({name: whole[name] for name in names}, whole.unused, whole.optional)

    def section(self) -> Section:
        """What a stage that these settings shape records of them."""
        fields = {name: f for name, f in type(self).model_fields.items() if OPERATIONAL not in f.metadata}
        optional = [name for name, field in fields.items() if getattr(self, name) == _first_default(field)]
        values = {name: _each_inside(getattr(self, name), lambda inner: inner.section()) for name in fields}
        return Section(values, self.unused(), optional)


def listed(value: Any) -> Any:
    """Lets one string stand for a list of them."""
    return [value] if isinstance(value, str) else value


def _earlier_defaults(field: FieldInfo) -> list[EarlierDefault]:
    earlier = (each for each in field.metadata if isinstance(each, EarlierDefault))
    return sorted(earlier, key=lambda each: each.last_format)


def _first_default(field: FieldInfo) -> Any:
    """What Moot did before it had the setting."""
    return earlier[0].value if (earlier := _earlier_defaults(field)) else field.default


def _each_inside(value: Any, change: Callable[[Settings], Any]) -> Any:
    if isinstance(value, Settings):
        return change(value)
    if isinstance(value, dict):
        return {key: _each_inside(item, change) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_each_inside(item, change) for item in value)
    return value
