"""OpenAI's wire format: the requests that the endpoint accepts, and the shapes of its answers."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ...agents.debate.chat import Message
from ...agents.sections import listed
from ...runtime.engines.interface import Token
from ...runtime.steering.vectors import MOST_REMOVED


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


class _Wire(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    # Many clients send these unasked. At these values they ask for nothing, so nothing is ignored.
    _IDLE: ClassVar[dict[str, Any]] = {
        "frequency_penalty": 0,
        "presence_penalty": 0,
        "logit_bias": {},
        "logprobs": False,
        "echo": False,
        "best_of": 1,
        "store": False,
        "response_format": {"type": "text"},
    }

    @model_validator(mode="before")
    @classmethod
    def _without_idle(cls, fields: Any) -> Any:
        def idle(key: str, value: Any) -> bool:
            # On /v1/completions, a `logprobs` of 0 does ask for something.
            return value is None or (value is False if key == "logprobs" else value == cls._IDLE.get(key))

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


class Body(_Parsed):
    """What chat and plain completions share. A subclass adds its prompt and the shape of a choice."""

    ID_PREFIX: ClassVar[str]
    OBJECT: ClassVar[str]
    CHUNK_OBJECT: ClassVar[str]

    model: str
    max_tokens: int | None = Field(None, ge=1)
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, gt=0, le=1)
    n: int = Field(1, ge=1)
    stop: Annotated[list[Annotated[str, Field(min_length=1, max_length=256)]], BeforeValidator(listed)] = (
        Field([], max_length=4)
    )
    seed: int | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    # These three only say who is asking, so they change no reply.
    user: str = ""
    safety_identifier: str = ""
    prompt_cache_key: str = ""
    steering: dict[str, float] = {}
    steering_tokens: Literal["generated", "all"] = "generated"
    project_out: list[str] = Field([], max_length=MOST_REMOVED)
    readout: bool = False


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
    content: Annotated[str, BeforeValidator(_joined)]

    def plain(self) -> Message:
        return {"role": "system" if self.role == "developer" else self.role, "content": self.content}


class ChatBody(Body):
    ID_PREFIX = "chatcmpl"
    OBJECT = "chat.completion"
    CHUNK_OBJECT = "chat.completion.chunk"

    messages: list[ChatMessage] = Field(min_length=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.top_logprobs and not self.logprobs:
            raise ValueError("top_logprobs needs logprobs to be true")
        if self.max_completion_tokens and self.max_tokens not in (None, self.max_completion_tokens):
            raise ValueError("max_tokens and max_completion_tokens disagree")
        if self.max_completion_tokens:
            self.max_tokens = self.max_completion_tokens
        return self

    def whole(self, text: str) -> dict[str, Any]:
        return {"message": {"role": "assistant", "content": text}}

    def piece(self, text: str, first: bool) -> dict[str, Any]:
        return {"delta": {"role": "assistant", "content": text} if first else {"content": text}}

    @property
    def alternatives(self) -> int | None:
        return self.top_logprobs if self.logprobs else None

    def scored(self, tokens: Sequence[Token], _offset: int) -> dict[str, Any]:
        def entry(text: str, logprob: float | None) -> dict[str, Any]:
            return {"token": text, "logprob": _finite(logprob), "bytes": list(text.encode())}

        content = [
            entry(token.text, token.logprob) | {"top_logprobs": [entry(*each) for each in token.likeliest]}
            for token in tokens
        ]
        return {"content": content}


def _prompts(prompt: Any) -> Any:
    single = isinstance(prompt, str) or (isinstance(prompt, list) and prompt and isinstance(prompt[0], int))
    return [prompt] if single else prompt


class CompletionBody(Body):
    ID_PREFIX = "cmpl"
    OBJECT = CHUNK_OBJECT = "text_completion"

    prompt: Annotated[list[str | list[int]], BeforeValidator(_prompts)] = Field(min_length=1)
    max_tokens: int | None = Field(16, ge=1)  # OpenAI's default here, though not for chat.
    logprobs: int | None = Field(None, ge=0, le=5)

    def whole(self, text: str) -> dict[str, Any]:
        return {"text": text}

    def piece(self, text: str, first: bool) -> dict[str, Any]:
        return {"text": text}

    @property
    def alternatives(self) -> int | None:
        return self.logprobs

    def scored(self, tokens: Sequence[Token], offset: int) -> dict[str, Any]:
        return {
            "tokens": [token.text for token in tokens],
            "token_logprobs": [_finite(token.logprob) for token in tokens],
            "top_logprobs": [
                {text: _finite(logprob) for text, logprob in (*token.likeliest, (token.text, token.logprob))}
                for token in tokens
            ],
            "text_offset": list(accumulate((len(token.text) for token in tokens), initial=offset))[:-1],
        }
