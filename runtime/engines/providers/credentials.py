"""The key, headers and query parameters of one server. Any of them may be a secret."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote_plus

from ....agents.urls import SECRET_REMOVED

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PUBLIC = {"api-version", "anthropic-beta", "anthropic-version", "http-referer", "user-agent", "x-title"}
_SHORTEST_SECRET = 4  # Hiding a value such as "1" would garble every message.


def storable(values: Mapping[str, str]) -> dict[str, str]:
    """Headers or query parameters as a run may keep them: public ones, and those that name a variable."""
    return {
        name: value if name.lower() in _PUBLIC or _VARIABLE.search(value) else SECRET_REMOVED
        for name, value in values.items()
    }


@dataclass(frozen=True, repr=False)
class Credentials:
    """Read where the command was given, and sent to actors, whose environment may differ."""

    key: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    mistake: str | None = None
    """Why they cannot be used. It matters only to a command that has a request to send."""

    @classmethod
    def read(cls, key_variable: str | None, headers: Mapping[str, str], query: Mapping[str, str]) -> Self:
        def expanded(value: str) -> str:
            return _VARIABLE.sub(lambda found: _variable(found[1]), value).strip()

        key, secrets = _variable(key_variable or ""), []
        for name, value in (*headers.items(), *query.items()):
            variables = _VARIABLE.findall(value)
            if value == SECRET_REMOVED:
                return cls(
                    mistake=f"The value of '{name}' may be a secret, so the run did not store it. Give it "
                    "again in the model's headers or query, where ${NAME} stands for a variable."
                )
            if unset := next((each for each in variables if not _variable(each)), None):
                return cls(mistake=f"'{name}' needs the environment variable {unset}, which is not set.")
            if name.lower() not in _PUBLIC:
                secrets += map(_variable, variables) if variables else value.split()[-1:]
        headers = {name: expanded(value) for name, value in headers.items()}
        for name, value in {key_variable: key, **headers}.items():
            if not (value.isascii() and value.isprintable()):
                return cls(mistake=f"The value of '{name}' holds a character that no HTTP header can.")
        hidden = tuple(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        return cls(key, headers, {name: expanded(value) for name, value in query.items()}, hidden)

    def hidden_in(self, text: str) -> str:
        """Servers echo what they were sent."""
        for secret in sorted(filter(None, (self.key, *self.secrets)), key=len, reverse=True):
            text = text.replace(secret, "[key]").replace(quote_plus(secret), "[key]")
        return text


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
