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
_MODULUS, _OFFSET = 1_000_003, 0.318
"""Sizes wrap around, at a value that no answer is likely to have."""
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
    """Each power or factorial that is too large to work out becomes an unknown, named for its parts."""

    def unknown(tower: Any) -> sympy.Symbol:
        return sympy.Symbol(f"{tower.func}{[sympy.srepr(part.doit().evalf(50)) for part in tower.args]}")

    with suppress(Exception):  # SymPy raises errors of every type for a formula that makes no sense.
        return expression.replace(_is_tower, unknown)
    return expression


def _is_tower(part: Any) -> bool:
    if not isinstance(part, sympy.Pow | sympy.exp | sympy.factorial):
        return False
    *base, height = (_value(each) for each in part.args)
    is_unit = bool(base) and (abs(base[0]) - 1).is_zero
    return not is_unit and height.is_finite and bool(abs(height) > _LARGEST_EXPONENT)


def _value(expression: Any, trial: int = 0, digits: int = 30) -> Any:
    """Its value when each unknown is a number between 1 and 2, which depends on the name and the trial."""
    point = {
        unknown: sympy.Float(1 + crc32(f"{trial}{unknown}".lower().encode()) * 0.618 % 1, digits)
        for unknown in expression.free_symbols
    }
    return expression.xreplace(point).doit().evalf(digits)


def _is_tiny(expression: Any) -> bool:
    """Whether it is near zero, and not by a rounding error in a sum."""
    with suppress(Exception):
        return not expression.is_Add and bool(0 < abs(_value(expression)) < 1e-9)
    return False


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
    if _is_tiny(expression):
        return float(sympy.log(abs(value)))
    if abs(value) > 1e9:  # Large numbers may differ only in their last digits.
        value = _value(expression, digits=30 + int(sympy.log(abs(value), 10).evalf()))
    real, imaginary = value.as_real_imag()
    return float((real + imaginary / 3 + _OFFSET) % _MODULUS)


def _proportion(relation: Any) -> float:
    """The same for a relation and for any multiple of it."""
    difference = relation.lhs - relation.rhs
    return _size(_value(difference) / _value(difference, trial=1))


def marks(formula: str) -> tuple[list[float], float | None]:
    """The fields of `symbolic.Marks`."""
    expression: Any = next(iter(_parsed(formula)), None)
    sizes, proportion = list[float](), None
    with suppress(Exception):
        is_assignment = expression.is_Equality and expression.lhs.is_Symbol and expression.rhs.is_number
        proportion = None if is_assignment else _proportion(expression)
    with suppress(Exception):
        sizes.append(_size(expression.as_set() if _is_inequality(expression) else expression))
        if "%" in formula:  # 25% is both 0.25 and 25.
            sizes.append(_size(sympy.Mul(100, expression)))
    return sizes or [0.0], proportion


def _is_inequality(expression: Any) -> bool:
    return isinstance(expression, sympy.And | sympy.Rel) and not expression.has(sympy.Equality)


def equal(gold: str, answer: str) -> bool:
    first, second = _parsed(gold), _parsed(answer)
    if not verify(first, second, allow_set_relation_comp=True, timeout_seconds=None):
        return False
    # math-verify takes all very small numbers for zero.
    if _is_tiny(first[0]) and _is_tiny(second[0]):
        return bool(abs(_value(first[0] / second[0]) - 1) < 1e-5)
    return True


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
