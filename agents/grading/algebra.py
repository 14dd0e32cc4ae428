"""The script that `symbolic` runs. It answers each line of standard input, and ends with it."""

import json
import logging
import resource
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any
from zlib import crc32

import sympy
from math_verify import LatexExtractionConfig, parse, verify

_MOST_MEMORY = 4 << 30
_LARGEST_EXPONENT = 100_000
# Only the LaTeX grammar is used. math-verify's other reader passes its text to `eval`.
# Its list of units is off, since that takes the h of \pi r^2 h for hours.
_LATEX = LatexExtractionConfig(
    normalization_config=replace(LatexExtractionConfig().normalization_config, units=False)
)


@lru_cache(maxsize=4096)
def _parsed(formula: str) -> list[Any]:
    """Its expression, if it has one, and its normalised text."""
    found = parse(f"\\boxed{{{formula}}}", [_LATEX], parsing_timeout=None)  # pyright: ignore[reportArgumentType]
    return [_without_towers(each) if isinstance(each, sympy.Basic) else each for each in found]


def _without_towers(expression: Any) -> Any:
    """Each power that is too large to work out becomes an unknown, named for its base and exponent."""

    def is_tower(part: Any) -> bool:
        with suppress(TypeError, AttributeError):
            return part.is_Pow and abs(_value(part.exp)) > _LARGEST_EXPONENT and not _is_unit(part.base)
        return False

    def unknown(power: Any) -> sympy.Symbol:
        base, exponent = (sympy.srepr(part.doit().evalf(50)) for part in power.args)
        return sympy.Symbol(f"({base})^({exponent})")

    with suppress(Exception):  # SymPy raises errors of every type for a formula that makes no sense.
        return expression.replace(is_tower, unknown)
    return expression


def _is_unit(base: Any) -> bool:
    return abs(base.doit()) == 1


def _value(expression: Any, trial: int = 0) -> Any:
    """Its value when each unknown is a number between 1 and 2, which depends on the name and the trial."""
    point = {
        unknown: sympy.Float(1 + crc32(f"{trial}{unknown}".lower().encode()) * 0.618 % 1, 30)
        for unknown in expression.free_symbols
    }
    return expression.xreplace(point).doit().evalf(30)


def _size(expression: Any) -> float:
    """One number for a value, or for a collection of values in any order."""
    if isinstance(expression, sympy.Equality):
        return _size(expression.rhs)
    if isinstance(expression, sympy.Interval):
        return _size(expression.start) + _size(expression.end)
    if isinstance(expression, sympy.MatrixBase):
        return sum(map(_size, expression.flat()))
    if isinstance(expression, sympy.Set | sympy.Tuple):
        return sum(map(_size, expression.args))
    value = _value(expression)
    if value.is_infinite:
        return 0.0
    real, imaginary = value.as_real_imag()
    return float(sympy.asinh(real + imaginary / 3))


def _proportion(relation: Any) -> float:
    """The same for a relation and for any multiple of it."""
    difference = relation.lhs - relation.rhs
    return _size(_value(difference) / _value(difference, trial=1))


def marks(formula: str) -> tuple[list[float], float | None]:
    """The fields of `symbolic.Marks`."""
    expression: Any = next(iter(_parsed(formula)), None)
    sizes, proportion = list[float](), None
    with suppress(Exception):
        proportion = _proportion(expression)
    with suppress(Exception):
        is_inequality = isinstance(expression, sympy.And | sympy.Rel) and not expression.has(sympy.Equality)
        sizes.append(_size(expression.as_set() if is_inequality else expression))
        if "%" in formula:  # 25% is both 0.25 and 25.
            sizes.append(_size(100 * expression))
    return sizes or [0.0], proportion


def equal(gold: str, answer: str) -> bool:
    return verify(_parsed(gold), _parsed(answer), allow_set_relation_comp=True, timeout_seconds=None)


def serve(cpu_seconds: float) -> None:
    logging.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    equal("\\frac{x}{\\sqrt{2}}", "(x+1)^2")  # SymPy loads much of itself on first use, off the clock.
    print("ready", flush=True)
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # Its signal ends the process.
        function, *formulas = json.loads(line)
        print(json.dumps({"equal": equal, "marks": marks}[function](*formulas)), flush=True)


if __name__ == "__main__":
    serve(float(sys.argv[1]))
