"""Running a model's Python with no files, network or environment, and within limits."""

import re
from dataclasses import dataclass
from textwrap import dedent

from pydantic_monty import CollectString, Monty, MontyError, ResourceLimits

_MOST_MEMORY = 256 * 2**20
_MOST_OUTPUT = 2**20
_FENCED = re.compile(r"^[ \t]*```[ \t]*(\w*)[^\n`]*\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Execution:
    output: str
    """What the program printed."""
    error: str | None
    """The exception or the limit that ended it, or None if it ran to its end."""


def code_in(reply: str) -> str:
    """A reply's first Python block that defines something, else its first block, else the whole reply."""
    python = ("", "py", "python", "python3")
    blocks = [dedent(code) for language, code in _FENCED.findall(reply) if language.lower() in python]
    definitions = [code for code in blocks if re.search(r"^(?:def|class) ", code, re.MULTILINE)]
    return (definitions or blocks or [reply])[0]


def run_python(code: str, seconds: float = 5) -> Execution:
    """Run a program in a process of its own, in Monty's subset of Python."""
    printed = CollectString(_MOST_OUTPUT)
    limits = ResourceLimits(max_feed_duration_secs=seconds, max_memory=_MOST_MEMORY)
    with Monty(max_processes=1) as pool, pool.checkout(limits=limits, os_policy={"sleep": "zero"}) as session:
        try:
            session.feed_run(code, print_callback=printed)
        except MontyError as error:
            return Execution(printed.output, str(error))
    return Execution(printed.output, None)
