"""Running a model's Python with no files, network or environment, and within limits."""

import asyncio
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from textwrap import dedent

from pydantic_monty import (
    CollectString,
    Monty,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    OSPolicy,
    ResourceLimits,
)

_MOST_MEMORY = 256 * 2**20
_MOST_OUTPUT = 2**20
_FENCED = re.compile(
    r"^[ \t]*```[ \t]*(?P<language>\w*+)[^\n`]*+\n(?P<code>.*?)^[ \t]*```", re.MULTILINE | re.DOTALL
)
MOST_PROCESSES = min(8, os.cpu_count() or 1)
_WAITERS = ThreadPoolExecutor(MOST_PROCESSES, "moot-sandbox")


@dataclass(frozen=True)
class Execution:
    output: str
    """What the program printed."""
    error: str | None
    """The exception or the limit that ended it, or None if it ran to its end."""
    line: str | None = field(default=None, compare=False)
    """The line of the program at which that happened, where it is known."""


def python_blocks(reply: str) -> list[re.Match[str]]:
    """The fenced blocks whose `language` is Python or is not given, each with its `code`."""
    python = ("", "py", "python", "python3")
    return [block for block in _FENCED.finditer(reply) if block["language"].lower() in python]


def code_in(reply: str) -> str:
    """A reply's first Python block that defines something, else its first block, else the whole reply."""
    blocks = [dedent(block["code"]) for block in python_blocks(reply)]
    definitions = [code for code in blocks if re.search(r"^(?:def|class) ", code, re.MULTILINE)]
    return (definitions or blocks or [reply])[0]


def run_python(code: str, seconds: float = 5) -> Execution:
    """Run a program in a process of its own, in Monty's subset of Python."""
    printed = CollectString(_MOST_OUTPUT)
    limits = ResourceLimits(max_feed_duration_secs=seconds, max_memory=_MOST_MEMORY)
    policy: OSPolicy = {"sleep": "zero", "random_start": {"seed": 0}}
    with Monty(max_processes=1) as pool, pool.checkout(limits=limits, os_policy=policy) as session:
        try:
            session.feed_run(code, print_callback=printed)
        except (MontyRuntimeError, MontySyntaxError) as error:
            frames = error.traceback()
            return Execution(printed.output, str(error), frames[-1].source_line if frames else None)
        except MontyError as error:
            return Execution(printed.output, str(error))
    return Execution(printed.output, None)


async def run_off_the_loop(code: str) -> Execution:
    """`run_python`, for up to `MOST_PROCESSES` programs at once. Waiting does not count against a limit."""
    return await asyncio.get_running_loop().run_in_executor(_WAITERS, run_python, code)
