"""The `open` kind. An answer is the whole reply."""

import re
from functools import lru_cache

_QUOTED_OR_SPACE = re.compile(
    r"(?P<quoted>\"[^\"\n]{0,500}\"|(?:(?<!\w)|(?<=\b[fbr]))'[^'\n]{0,500}')"
    r"|(?P<optional>(?<=[\w)\]])[ \t]++(?P<operator>[-+*=<>]|[=!<>+-]=)[ \t]++(?=[\w(\[])|(?<=,)[ \t]++)"
    r"|[ \t\u00a0]++"
)


def read(reply: str) -> str | None:
    """Without the space around it, though a block of code that is indented throughout stays so."""
    if not (text := reply.strip()):
        return None
    indent = reply[: len(reply) - len(reply.lstrip())].rpartition("\n")[2]
    if indent in ("", " ") or "\n" not in text:
        return text
    lines = filter(str.strip, text.split("\n")[1:])
    return indent + text if all(line.startswith(indent) for line in lines) else text


def same(a: str, b: str) -> bool:
    return _key(a) == _key(b)


@lru_cache(maxsize=1024)
def _key(text: str) -> str:
    """The lines that hold anything, evenly spaced. Indentation and quoted strings stay as they are."""
    lines = ((line, line.strip()) for line in text.splitlines())
    return "\n".join(
        line[: line.index(words[0])] + _QUOTED_OR_SPACE.sub(_even, words) for line, words in lines if words
    )


def _even(space: re.Match[str]) -> str:
    return space["quoted"] or ((space["operator"] or "") if space["optional"] else " ")
