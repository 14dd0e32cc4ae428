"""Who may ask the endpoint, and who may change it."""

import hashlib
import hmac
from dataclasses import dataclass
from typing import Self

from .protocol import ApiError


def _digest(key: str | None) -> bytes | None:
    """A pasted key, or one from a secrets file, often brings a space or a line break with it."""
    key = key and key.strip()
    return hashlib.sha256(key.encode()).digest() if key else None


@dataclass(frozen=True)
class Keys:
    """Digests only, because Ray stores a deployment's arguments."""

    client: bytes | None
    admin: bytes | None

    @classmethod
    def of(cls, client: str | None, admin: str | None) -> Self:
        return cls(_digest(client), _digest(admin))

    def check(self, authorization: str, admin: bool) -> None:
        if admin and not self.admin:
            raise ApiError(403, "This server was started with no admin key, so nothing can be changed.")
        scheme, _, key = authorization.partition(" ")
        given = (scheme.lower() == "bearer" and _digest(key)) or b""
        accepted = [self.admin] if admin else [self.admin, self.client]
        if (admin or self.client) and not any(hmac.compare_digest(given, each) for each in accepted if each):
            kind = "admin" if admin else "API"
            raise ApiError(401, f"The {kind} key is missing or wrong.", code="invalid_api_key")
