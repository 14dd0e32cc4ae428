"""`task.template`, which builds a question from a row's columns."""

import re
from collections.abc import Callable

# Only a name counts, so the braces of JSON and of LaTeX, as in \frac{a}{b}, stay as they are.
_PIECE = re.compile(r"\{(\{[^{}]*\})\}|\\[a-zA-Z]{2,}(?:\{[^{}]*\})+|\{([^\W\d][\w -]*)\}")


def placeholders(template: str) -> list[str]:
    return [piece[2] for piece in _PIECE.finditer(template) if piece[2]]


def filled(template: str, cell: Callable[[str], str]) -> str:
    """Braces inside a cell stay text, and `{{name}}` gives `{name}`."""
    return _PIECE.sub(lambda piece: cell(piece[2]) if piece[2] else piece[1] or piece[0], template).strip()
