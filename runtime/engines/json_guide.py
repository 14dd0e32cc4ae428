"""Keeping a reply to a JSON schema with llguidance, and closing it before the token limit can break it.

Shapes: V vocabulary.
"""

import json
from collections.abc import Collection
from copy import copy
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer
from numpy.typing import NDArray

from ...agents.errors import RequestError, first_line

_LARGEST_SCHEMA = 100_000
"""In characters of JSON."""
# With free space between tokens, a weak model can write nothing else.
_OPTIONS = {
    "whitespace_flexible": False,
    "item_separator": ", ?",
    "key_separator": ": ?",
    "coerce_one_of": True,
}
_SPARE_TOKENS = 8
_LONGEST_ENDING = 2048
_SEARCH_AGAIN_EVERY = 32  # A search that finds no ending is the slowest kind.
_SHORTEST_FIRST = '}],:"0123456789[{ntf-'
_FILLERS = "@a.0-A:/ "


def check_schema(schema: dict[str, Any]) -> str:
    """A schema with Moot's options for llguidance, as JSON. One that cannot be enforced is refused."""
    try:
        text = json.dumps({**schema, "x-guidance": _OPTIONS}, allow_nan=False)
        if len(text) > _LARGEST_SCHEMA:
            raise RequestError(f"The JSON schema is longer than {_LARGEST_SCHEMA:,} characters.")
        if not (error := LLMatcher.validate_grammar(LLMatcher.grammar_from_json_schema(text))):
            return text
    except (TypeError, ValueError, RecursionError) as caught:
        error = str(caught)
    raise _unenforceable(error)


def _unenforceable(error: str) -> RequestError:
    return RequestError(f"The JSON schema cannot be enforced: {first_line(error):.300}.")


def vocabulary_of(tokenizer: Any, ends: Collection[int]) -> LLTokenizer:
    """This takes about a second, so keep it."""
    return from_tokenizer(tokenizer, len(tokenizer), sorted(ends))


class JsonGuide:
    """Says which tokens may come next in one reply's JSON.

    It keeps track of the shortest way to end. Once little more than that fits, strings and lists are closed
    at the first chance, and the model still chooses the values that remain, such as a judge's score.
    """

    def __init__(self, vocabulary: LLTokenizer, schema: dict[str, Any], room: int) -> None:
        self.schema = check_schema(schema)
        grammar = LLMatcher.grammar_from_json_schema(self.schema)
        self._position = _Position(vocabulary, LLMatcher(vocabulary, grammar, log_level=0))
        self._ending = self._position.ending()
        self._ends, self.room = vocabulary.eos_tokens, room
        """How many more tokens the reply may have."""
        self.cut = False
        """Whether the limit made the JSON end sooner than the model would have."""
        self._refused = False

    @property
    def reserve(self) -> int:
        """The room at which closing starts: the shortest ending, with some to spare for longer values."""
        return 0 if self._ending is None else len(self._ending) * 3 // 2 + _SPARE_TOKENS

    @property
    def closing(self) -> bool:
        """Whether `allowed` can now be stricter than the schema."""
        return self._refused or self.room <= self.reserve

    @property
    def done(self) -> bool:
        return self._position.matcher.is_stopped()

    def allowed(self) -> NDArray[np.bool_]:
        allowed_V = self._position.allowed()
        if not (self._ending and self.closing):
            return allowed_V
        if self._refused or self._position.is_closed_early_by(self._ending[0]):
            self.cut = True
            return np.arange(len(allowed_V)) == self._ending[0]
        return allowed_V

    def accept(self, token: int) -> bool:
        """Take a token, unless it leaves too little room to end. `allowed` then has one that does."""
        if token in self._ends:
            return True
        position, known = self._position.after(token), self._ending or []
        if known[:1] == [token]:
            ending = known[1:]
        elif self._ending is None:
            ending = None if self.room % _SEARCH_AGAIN_EVERY else position.ending()
        elif self._position.stays_in_string(token) and position.admits(known):
            ending = self._ending
        else:
            ending = position.ending()
        too_long = self.closing if ending is None else len(ending) >= self.room
        if too_long and 0 < len(known) <= self.room:
            self._refused = True
            return False
        self._position, self._ending, self._refused, self.room = position, ending, False, self.room - 1
        return True


class _Position:
    """A place in the JSON: the grammar's state, and whether a string is open there."""

    def __init__(self, vocabulary: LLTokenizer, matcher: LLMatcher) -> None:
        self._vocabulary, self.matcher = vocabulary, matcher
        self._in_string, self._escaped, self._in_number = False, False, False

    def allowed(self) -> NDArray[np.bool_]:
        allowed_V = np.frombuffer(self.matcher.compute_logit_bias(), np.uint8) > 0
        self._check()
        return allowed_V

    def advance(self, tokens: list[int]) -> None:
        self.matcher.consume_tokens(tokens)
        self._check()
        for char in map(chr, self._vocabulary.decode_bytes(tokens)):
            self._in_string ^= char == '"' and not self._escaped
            self._escaped, self._in_number = char == "\\" and not self._escaped, char.isdigit()

    def after(self, *tokens: int) -> "_Position":
        other = copy(self)
        other.matcher = self.matcher.deep_copy()
        other.advance(list(tokens))
        return other

    def admits(self, tokens: list[int]) -> bool:
        return self.matcher.validate_tokens(tokens) == len(tokens)

    def stays_in_string(self, token: int) -> bool:
        text = self._vocabulary.decode_bytes([token])
        return self._in_string and not (self._escaped or b'"' in text or b"\\" in text)

    def is_closed_early_by(self, token: int) -> bool:
        """Whether a token ends a string, list or object that could go on. A number is the model's to end."""
        first = self._vocabulary.decode_bytes([token])[:1]
        closes = first == b'"' if self._in_string else first in (b"]", b"}") and not self._in_number
        return closes and not self.matcher.compute_ff_bytes()

    def ending(self) -> list[int] | None:
        """A short way to complete the JSON, if one is found."""
        position, tokens = self.after(), list[int]()
        while not position.matcher.is_accepting():
            if len(tokens) > _LONGEST_ENDING:
                return None
            step = position.matcher.compute_ff_tokens() or [position.shortest_token(len(tokens))]
            position.advance(step)
            tokens += step
        return tokens

    def shortest_token(self, turn: int) -> int:
        # Inside a string, taking turns gets out of a pattern's loops.
        first = turn % len(_FILLERS)
        for char in f'"{_FILLERS[first:]}{_FILLERS[:first]}' if self._in_string else _SHORTEST_FIRST:
            if self.admits(tokens := self._vocabulary.greedy_tokenize(char)):
                return tokens[0]
        choices = np.flatnonzero(self.allowed())
        return int(choices[turn % len(choices)])

    def _check(self) -> None:
        if self.matcher.is_error():
            raise _unenforceable(self.matcher.get_error())
