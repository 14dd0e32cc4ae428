"""Comparing formulas with math-verify, in a process that can be lost.

SymPy can spend for ever on a reply such as 9^{9^{9^9}}, inside C code that no thread can interrupt, and
math-verify's own timeout works only on a main thread, which an actor's code is not on.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache, lru_cache

CPU_SECONDS = 3
"""Counted in CPU time, so that a busy machine grades as an idle one does."""
_MOST_MEMORY = 4 << 30
_lock = threading.Lock()


@cache
def _checker(owner: int) -> subprocess.Popen[str]:
    """One for each process id, since a forked child must not share its parent's pipes."""
    checker = subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    if not checker.stdout or not checker.stdout.readline():
        raise RuntimeError("math-verify did not start, so math answers cannot be compared.")
    return checker


@lru_cache(maxsize=65536)
def equal(gold: str, answer: str) -> bool:
    """Formulas that cannot be compared in time are different."""
    with _lock:
        if (checker := _checker(os.getpid())).poll() is not None:
            _checker.cache_clear()
            checker = _checker(os.getpid())
        assert checker.stdin and checker.stdout
        print(json.dumps([gold, answer]), file=checker.stdin, flush=True)
        if not (verdict := checker.stdout.readline()):
            checker.communicate()
        return verdict == "True\n"


def _serve() -> None:
    """Answer each line of standard input, and end with it."""
    import logging

    from math_verify import LatexExtractionConfig, parse, verify

    def compare(*formulas: str) -> bool:
        # Only the LaTeX grammar is used. math-verify's other reader passes its text to `eval`.
        gold, answer = (
            parse(f"\\boxed{{{formula}}}", [LatexExtractionConfig()], parsing_timeout=None)  # pyright: ignore[reportArgumentType]
            for formula in formulas
        )
        return verify(gold, answer, timeout_seconds=None)

    logging.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    compare("\\frac{x}{\\sqrt{2}}", "(x+1)^2")  # SymPy loads much of itself on first use, off the clock.
    print("ready", flush=True)
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # Its signal ends the process.
        print(compare(*json.loads(line)), flush=True)


if __name__ == "__main__":
    _serve()
