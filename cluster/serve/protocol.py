"""OpenAI's wire format: the requests that the endpoint accepts, and the shapes of its answers."""

from itertools import accumulate
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ...agents.debate.chat import Message
from ...agents.sections import listed
from ...runtime.engines.interface import Token
from ...runtime.steering.vectors import MOST_REMOVED
from .choice import Delta

MODEL, DEBATE = "moot", "moot-debate"
_SAMPLING = {
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "presence_penalty",
    "frequency_penalty",
    "reasoning_effort",
}


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


class _Wire(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    # Many clients send these unasked. At these values they ask for nothing, so nothing is ignored.
    _IDLE: ClassVar[dict[str, tuple[Any, ...]]] = {
        "best_of": (1,),
        "continuous_usage_stats": (False,),
        "echo": (False,),
        "function_call": ("none", "auto"),
        "functions": ([],),
        "include_obfuscation": (False,),
        "logit_bias": ({},),
        "min_p": (0,),
        "modalities": (["text"],),
        "parallel_tool_calls": (False, True),
        "repetition_penalty": (1,),
        "response_format": ({"type": "text"},),
        "service_tier": ("auto", "default"),
        "store": (False,),
        "suffix": ("",),
        "tool_calls": ([],),
        "tool_choice": ("none", "auto"),
        "tools": ([],),
    }

    @model_validator(mode="before")
    @classmethod
    def _without_idle(cls, fields: Any) -> Any:
        def idle(key: str, value: Any) -> bool:
            # On /v1/completions, a `logprobs` of 0 does ask for something.
            return value is None or (value is False if key == "logprobs" else value in cls._IDLE.get(key, ()))

        return {k: v for k, v in fields.items() if not idle(k, v)} if isinstance(fields, dict) else fields


class StreamOptions(_Wire):
    include_usage: bool = False


class _Parsed(_Wire):
    @classmethod
    def parse(cls, data: bytes) -> Self:
        try:
            return cls.model_validate_json(data)
        except ValidationError as invalid:
            error = invalid.errors()[0]
        param = ".".join(map(str, error["loc"])) or None
        if error["type"] == "extra_forbidden":
            raise ApiError(400, f"The parameter '{param}' is not supported.", param, "unsupported_parameter")
        raise ApiError(400, f"{param or 'The body'}: {error['msg'].removeprefix('Value error, ')}.", param)


class DefaultBody(_Parsed):
    strength: float
    locked: bool = False


class JsonSchema(_Wire):
    name: str = ""
    description: str = ""
    shape: dict[str, Any] = Field({"type": "object"}, alias="schema")
    strict: bool = True
    """A schema is enforced either way."""


class ResponseFormat(_Wire):
    type: Literal["json_object", "json_schema"]
    json_schema: JsonSchema = JsonSchema.model_validate({})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.type == "json_schema") != ("json_schema" in self.model_fields_set):
            raise ValueError("the type json_schema needs a json_schema, and json_object takes none")
        return self


class Body(_Parsed):
    """What chat and plain completions share. A subclass adds its prompt and the shape of a choice."""

    ID_PREFIX: ClassVar[str]
    OBJECT: ClassVar[str]
    CHUNK_OBJECT: ClassVar[str]

    model: str
    max_tokens: int | None = Field(None, ge=1)
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, gt=0, le=1)
    top_k: int | None = Field(None, ge=-1)
    presence_penalty: float = Field(0, ge=-2, le=2)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    n: int = Field(1, ge=1)
    stop: Annotated[list[Annotated[str, Field(min_length=1, max_length=256)]], BeforeValidator(listed)] = (
        Field([], max_length=16)
    )
    seed: int | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    response_format: ResponseFormat | None = None
    # These four only say who is asking, so they change no reply.
    metadata: dict[str, Any] = {}
    user: str = ""
    safety_identifier: str = ""
    prompt_cache_key: str = ""
    steering: dict[str, float] = {}
    steering_tokens: Literal["generated", "all"] = "generated"
    project_out: list[str] = Field([], max_length=MOST_REMOVED)
    readout: bool = False

    @property
    def json_schema(self) -> dict[str, Any] | None:
        return self.response_format and self.response_format.json_schema.shape

    @property
    def seeds(self) -> list[int | None]:
        """One for each choice, because a shared seed would make them all the same."""
        return [None if self.seed is None else (self.seed + choice) % 2**63 for choice in range(self.n)]

    def sampling(self) -> dict[str, Any]:
        """The sampling settings that were given, under the names that requests and recipes share."""
        given = self.model_dump(include=_SAMPLING & self.model_fields_set)
        if given.get("top_k", 1) < 1:  # Other servers take 0 or -1 for no limit.
            given["top_k"] = None
        return given


def _finite(logprob: float | None) -> float:
    return max(logprob or 0, -9999)  # OpenAI's stand-in for a token that cannot occur.


def _joined(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    texts = [p.get("text") if isinstance(p, dict) and p.get("type") == "text" else None for p in content]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("only text is supported")
    return "\n".join(map(str, texts))


class ChatMessage(_Wire):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[str, BeforeValidator(_joined)] = ""
    # Clients send back a whole earlier reply. The model reads only its content.
    name: str = ""
    annotations: list[Any] = []
    refusal: str = ""
    reasoning_content: str = ""
    reasoning: str = ""
    parsed: Any = None

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if self.role != "assistant" and "content" not in self.model_fields_set:
            raise ValueError("a message needs content")
        return self

    def plain(self) -> Message:
        return {"role": "system" if self.role == "developer" else self.role, "content": self.content}


class TemplateArguments(_Wire):
    """vLLM's way to turn thinking off. Other variables are the operator's to set, not a client's."""

    enable_thinking: bool | None = None


class ChatBody(Body):
    ID_PREFIX = "chatcmpl"
    OBJECT = "chat.completion"
    CHUNK_OBJECT = "chat.completion.chunk"

    messages: list[ChatMessage] = Field(min_length=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    chat_template_kwargs: TemplateArguments = TemplateArguments()
    inline_reasoning: bool | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.top_logprobs and not self.logprobs:
            raise ValueError("top_logprobs needs logprobs to be true")
        if self.max_completion_tokens and self.max_tokens not in (None, self.max_completion_tokens):
            raise ValueError("max_tokens and max_completion_tokens disagree")
        if self.max_completion_tokens:
            self.max_tokens = self.max_completion_tokens
        return self

    def sampling(self) -> dict[str, Any]:
        thinking = self.chat_template_kwargs.enable_thinking
        return super().sampling() | ({} if thinking is None else {"thinking": thinking})

    def whole(self, delta: Delta) -> dict[str, Any]:
        return {"message": self.piece(delta, first=True)["delta"]}

    def piece(self, delta: Delta, first: bool) -> dict[str, Any]:
        said = {"content": delta.text, "reasoning_content": delta.reasoning or None}
        return {"delta": {"role": "assistant", **said} if first else said}

    @property
    def alternatives(self) -> int | None:
        return self.top_logprobs if self.logprobs else None

    def scored(self, delta: Delta, _offset: int) -> dict[str, Any]:
        def entry(text: str, logprob: float | None) -> dict[str, Any]:
            return {"token": text, "logprob": _finite(logprob), "bytes": list(text.encode())}

        def entries(tokens: list[Token]) -> list[dict[str, Any]]:
            return [
                entry(token.text, token.logprob)
                | {"top_logprobs": [entry(*each) for each in token.likeliest]}
                for token in tokens
            ]

        return {"content": entries(delta.answer_tokens), "reasoning_content": entries(delta.working_tokens)}


def _prompts(prompt: Any) -> Any:
    single = isinstance(prompt, str) or (isinstance(prompt, list) and prompt and isinstance(prompt[0], int))
    return [prompt] if single else prompt


class CompletionBody(Body):
    ID_PREFIX = "cmpl"
    OBJECT = CHUNK_OBJECT = "text_completion"

    prompt: Annotated[list[str | list[int]], BeforeValidator(_prompts)] = Field(min_length=1)
    max_tokens: int | None = Field(16, ge=1)  # OpenAI's default here, though not for chat.
    logprobs: int | None = Field(None, ge=0, le=5)

    def whole(self, delta: Delta) -> dict[str, Any]:
        return {"text": delta.text}

    def piece(self, delta: Delta, first: bool) -> dict[str, Any]:
        return {"text": delta.text}

    @property
    def alternatives(self) -> int | None:
        return self.logprobs

    def scored(self, delta: Delta, offset: int) -> dict[str, Any]:
        tokens = delta.answer_tokens
        return {
            "tokens": [token.text for token in tokens],
            "token_logprobs": [_finite(token.logprob) for token in tokens],
            "top_logprobs": [
                {text: _finite(logprob) for text, logprob in (*token.likeliest, (token.text, token.logprob))}
                for token in tokens
            ],
            "text_offset": list(accumulate((len(token.text) for token in tokens), initial=offset))[:-1],
        }
