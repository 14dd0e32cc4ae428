"""The failures that Moot explains in a sentence instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

from .urls import without_secrets


class MootError(Exception):
    """Some work failed, and the rest is saved. The command exits with 1."""

    def __init__(self, message: object) -> None:
        super().__init__(without_secrets(str(message)))


class InputError(MootError):
    """The user must change something before a retry can help. The command exits with 2."""


class DeadEnd(InputError):
    """A stage can never finish with its settings, so other settings may replace what it has saved."""


class RequestError(MootError):
    """This request to a model cannot succeed as it stands, though others can."""


class ContextOverflow(RequestError):
    """The prompt is too long for the model, so a shorter one might succeed."""


def first_line(error: object) -> str:
    """The gist of a library's error, to quote inside a sentence."""
    return str(error).strip().partition("\n")[0].rstrip(".")


def last_line(error: object) -> str:
    """The cause, from an error whose text is another process's traceback, to quote inside a sentence."""
    return str(error).strip().rpartition("\n")[2].rstrip(".")


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to the ones that exist."""
    names = sorted(known)
    if close := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}."
