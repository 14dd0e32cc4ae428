"""Comparing formulas with math-verify, in a process that can be lost.

SymPy can spend for ever on a reply such as 9^{9^{9^9}}, inside C code that no thread can interrupt, and
math-verify's own timeout works only on a main thread, which an actor's code is not on.
"""

import json
import os
import subprocess
import sys
import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

CPU_SECONDS = 3
"""Counted in CPU time, so that a busy machine grades as an idle one does."""
_CLOSE = 1e-5
_SCRIPT = Path(__file__).with_name("algebra.py")
_lock = threading.Lock()


@cache
def _checker(owner: int) -> subprocess.Popen[str]:
    """One for each process id, since a forked child must not share its parent's pipes."""
    command = [sys.executable, "-P", _SCRIPT, str(CPU_SECONDS)]
    checker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    if not checker.stdout or not checker.stdout.readline():
        raise RuntimeError("math-verify did not start, so math answers cannot be compared.")
    return checker


def _ask(function: str, *formulas: str) -> Any:
    """What a function of `algebra` returns, or None if it ran out of time or memory."""
    with _lock:
        if (checker := _checker(os.getpid())).poll() is not None:
            _checker.cache_clear()
            checker = _checker(os.getpid())
        assert checker.stdin and checker.stdout
        print(json.dumps([function, *formulas]), file=checker.stdin, flush=True)
        if not (result := checker.stdout.readline()):
            checker.communicate()
        return json.loads(result or "null")


@lru_cache(maxsize=65536)
def equal(gold: str, answer: str) -> bool:
    """Formulas that cannot be compared in time are different."""
    return bool(_ask("equal", gold, answer))


class Marks(NamedTuple):
    """Numbers that equal formulas share, from their values at a fixed point."""

    sizes: list[float]
    """Zero for a formula with no value, and empty for one that took too long."""
    proportion: float | None
    """For an equation or an inequality."""


@lru_cache(maxsize=65536)
def _marks(formula: str) -> Marks:
    found = _ask("marks", formula)
    return Marks(*found) if found else Marks([], None)


def may_be_equal(a: str, b: str) -> bool:
    """Each formula is evaluated once, so one that takes too long costs that time once, and not per pair."""
    first, second = _marks(a), _marks(b)
    if first.proportion is not None and second.proportion is not None:
        return abs(first.proportion - second.proportion) < _CLOSE
    return any(abs(one - other) < _CLOSE for one in first.sizes for other in second.sizes)
