"""The record of a tool's use, and how others read it."""

import json
import re
from dataclasses import dataclass

from ..reasoning import THOUGHTS

PYTHON = "python"
"""The name of the built-in tool."""
_THOUGHT_MARKER = re.compile(
    "|".join(re.escape(marker) for thought in THOUGHTS for marker in (thought.opens, thought.closes)),
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class ToolUse:
    name: str
    arguments: str
    """A program, or a function's arguments as the JSON that the model wrote."""
    result: str
    """What was printed or returned, or else the error."""
    failed: bool = False
    is_answer: bool = False
    """Whether the turn ended with this program, so that its output alone gives the turn's answer."""

    @property
    def line(self) -> str:
        """A function's call and result as one line, so that neither can pass for anything else."""
        call, outcome = f"{self.name}({self.arguments})", "failed:" if self.failed else "gave"
        line = f"{call} {outcome} {json.dumps(self.result, ensure_ascii=False)}"
        return as_plain_text(" ".join(line.splitlines()))


def as_plain_text(text: str) -> str:
    """Break up the marks of a model's reasoning, with which a result could hide the text around it."""
    return _THOUGHT_MARKER.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)
