"""A user's function as a tool: what a model is told of it, and calling it with what the model wrote."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from inspect import Parameter, Signature, getdoc, isawaitable, signature
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema

from ..debate.chat import ToolSchema
from ..errors import InputError, MootError, first_line
from ..plugins import FunctionRef, name_of
from ..urls import without_secrets
from .uses import ToolUse

_LONGEST_RESULT = 16_000
_THREADS = ThreadPoolExecutor(64, "moot-tool")  # Their own, so that slow tools hold up nothing else.
_ANY_VALUE = TypeAdapter[Any](Any)


class _BareSchema(GenerateJsonSchema):
    """Titles only cost tokens, and a default may be a secret."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])


class FunctionTool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._signature = function, _signature_of(function)
        self.name = re.split("[:.]", name_of(_innermost(function)))[-1][:64] or "tool"
        try:
            self._form = _form_of(self._signature)
            parameters = self._form.model_json_schema(schema_generator=_BareSchema)
        except PydanticUserError as error:
            raise InputError(
                f"The tool {self.name} has a parameter whose type JSON cannot hold: {first_line(error)}."
            ) from None
        del parameters["title"]
        described = {"description": getdoc(_innermost(function)) or self.name, "parameters": parameters}
        self.schema: ToolSchema = {"type": "function", "function": {"name": self.name, **described}}

    async def use(self, arguments: str) -> ToolUse:
        """What goes wrong is the result, for the model to act on. Only a `MootError` fails the debate."""
        try:
            values = dict(self._form.model_validate_json(arguments)).values()
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors())
            return self._ended(arguments, f"Invalid arguments. {'; '.join(faults)}.", failed=True)
        bound = self._signature.bind_partial()
        bound.arguments.update(zip(self._signature.parameters, values, strict=True))
        try:
            call = partial(self._function, *bound.args, **bound.kwargs)
            result = await asyncio.get_running_loop().run_in_executor(_THREADS, call)
            return self._ended(arguments, _as_text(await result if isawaitable(result) else result))
        except MootError:
            raise
        except Exception as error:
            return self._ended(arguments, without_secrets(f"{type(error).__name__}: {error}"), failed=True)

    def _ended(self, arguments: str, result: str, failed: bool = False) -> ToolUse:
        if (excess := len(result) - _LONGEST_RESULT) > 0:
            result = f"{result[:_LONGEST_RESULT]}… ({excess:,} more characters were cut)"
        return ToolUse(self.name, arguments, result.encode(errors="replace").decode(), failed)


@lru_cache(maxsize=256)
def tool_of(function: Callable[..., Any]) -> FunctionTool:
    """Making one takes longer than a quick debate."""
    return FunctionTool(function)


def with_signature(name: FunctionRef) -> FunctionRef:
    """The function with its annotations evaluated, since the names in them do not go to other machines."""

    @cache
    def load() -> Callable[..., Any]:
        function = name.load()
        wrapper = partial(function)
        module = getattr(_innermost(function), "__module__", "")
        vars(wrapper).update(__signature__=_signature_of(function), __module__=module)
        return wrapper

    ref = FunctionRef(name, load)
    ref.is_object = name.is_object
    return ref


def _innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    return _innermost(function.func) if isinstance(function, partial) else function


def _signature_of(function: Callable[..., Any]) -> Signature:
    """The parameters that a model may set. Those that a partial has bound are not among them."""
    try:
        whole = signature(function, eval_str=True)
    except (NameError, ValueError) as error:
        raise InputError(f"The signature of the tool {name_of(function)} cannot be read: {error}.") from None
    bound = function.keywords if isinstance(function, partial) else {}
    named = (p for p in whole.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return Signature([parameter for parameter in named if parameter.name not in bound])


def _form_of(parameters: Signature) -> type[BaseModel]:
    """Its fields go by aliases, because pydantic keeps some names, such as `schema`, for itself."""
    fields: dict[str, Any] = {}
    for place, parameter in enumerate(parameters.parameters.values()):
        kind = Any if parameter.annotation is Parameter.empty else parameter.annotation
        default = ... if parameter.default is Parameter.empty else parameter.default
        fields[f"argument_{place}"] = Annotated[kind, Field(alias=parameter.name)], default
    return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)


def _as_text(result: object) -> str:
    return result if isinstance(result, str) else _ANY_VALUE.dump_json(result, fallback=str).decode()
