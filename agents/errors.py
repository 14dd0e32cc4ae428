"""The failures that Moot explains in a sentence instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class MootError(Exception):
    """Some work failed, and the rest is saved. The command exits with 1."""


class InputError(MootError):
    """The user must change something before a retry can help. The command exits with 2."""


def last_line(error: object) -> str:
    """The cause, from an error whose text is another process's traceback, to quote inside a sentence."""
    return str(error).strip().rpartition("\n")[2].rstrip(".")


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to the ones that exist."""
    names = sorted(known)
    if close := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}."
