"""The `python` tool: finding the program that a reply ends with, and running it."""

import re
from dataclasses import dataclass
from textwrap import dedent

from ..grading import read_answer
from ..problem import Problem
from .sandbox import python_blocks, run_off_the_loop
from .uses import PYTHON, ToolUse, as_plain_text

EXAMPLES = (
    (
        "A baker had 20 buns and 8 pies. She sold 6 buns and baked 15 more. How many buns does she have now?",
        "buns = 20\nsold = 6\nbaked = 15\nbuns_now = buns - sold + baked\nprint(buns_now)",
    ),
    (
        "Four vans each carry 9 boxes. The boxes are shared equally by 3 shops. How many does a shop get?",
        "vans = 4\nboxes_per_van = 9\nshops = 3\nboxes = vans * boxes_per_van\n"
        "boxes_per_shop = boxes / shops\nprint(boxes_per_shop)",
    ),
    (
        "How many times does the letter s occur in the word possessions?",
        'word = "possessions"\ntimes = word.count("s")\nprint(times)',
    ),
    (
        "What is the sum of the odd numbers below 50?",
        "total = sum(number for number in range(50) if number % 2 == 1)\nprint(total)",
    ),
)
"""Questions with their programs. Small models need them to write one that runs."""

_LONGEST_OUTPUT = 2000
_PRINT_LINE = re.compile(r"^[ \t]*print\(.*\)[ \t]*(?:#.*)?$", re.MULTILINE)
_ASSIGNMENT = re.compile(r"([^\W\d]\w*+) *+[-+*/]?=(?!=)")
_GIVEN_NUMBER = r"\w++ *+= *+-?[\d.]++ *+(?:#|$)"
_CALCULATION = re.compile(rf"(?!{_GIVEN_NUMBER})({_ASSIGNMENT.pattern}[^#'\"]++)(?:#.*)?")
_MARK = "value-of-line"
_VALUE = re.compile(rf"^{_MARK} (\d+) (-?\d[\d.e+-]{{0,30}})$", re.MULTILINE)


@dataclass(frozen=True)
class Program:
    preamble: str
    """What the reply says before it. What comes after it is only a guess at the output."""
    code: str

    @property
    def text(self) -> str:
        return f"{self.preamble}\n```python\n{self.code}\n```".strip()


def program_in(reply: str) -> Program | None:
    """The last Python block that prints, else the last one marked as Python, else bare code that prints."""
    blocks = python_blocks(reply)
    chosen = [block for block in blocks if "print(" in block["code"]] or [b for b in blocks if b["language"]]
    if chosen:
        return Program(reply[: chosen[-1].start()].strip(), dedent(chosen[-1]["code"]).strip())
    if "```" not in reply and (prints := list(_PRINT_LINE.finditer(reply))):
        return Program("", dedent(reply[: prints[-1].end()]).strip())
    return None


def answer_in(output: str, problem: Problem) -> str | None:
    last_line = output.strip().rpartition("\n")[2]
    return read_answer(output, problem) or read_answer(f"The answer is {last_line}.", problem)


async def run_for_answer(program: Program, problem: Problem) -> tuple[ToolUse, str]:
    """The run of a program whose output is the answer, and the text of a turn that ends with it."""
    code = _printing(program.code)
    output, error = await _run(code)
    answer = answer_in(output, problem) if output and not error else None
    if answer is None:
        error = error or f"It printed {f'no answer, only {output!r:.200}' if output else 'nothing'}."
        return ToolUse(PYTHON, code, error, failed=True), f"{program.text}\n{_labelled('Error', error)}"
    worked = Program(program.preamble, await _with_values(code)).text
    return ToolUse(PYTHON, code, output), f"{worked}\n{_labelled('Output', output)}\nThe answer is {answer}."


async def run_within(reply: str, program: Program) -> tuple[ToolUse, str]:
    """The same where the whole reply is the answer, as it is when the user asked for the code itself."""
    output, error = await _run(program.code)
    text = f"{reply.rstrip()}\n\n{_labelled('Output', output)}" if output and not error else reply
    return ToolUse(PYTHON, program.code, error or output, failed=bool(error)), text


async def _run(code: str) -> tuple[str, str | None]:
    execution = await run_off_the_loop(code)
    output, error = execution.output.strip(), execution.error
    shortened = output if len(output) <= _LONGEST_OUTPUT else f"… {output[-_LONGEST_OUTPUT:]}"
    if error and execution.line:
        error = f"{error:.{_LONGEST_OUTPUT // 2}}, in the line: {execution.line.strip()}"
    return shortened, error and f"{error:.{_LONGEST_OUTPUT}}"


def _labelled(label: str, text: str) -> str:
    gap = "\n" if "\n" in text else " "
    return f"{label}:{gap}{as_plain_text(text)}"


def _printing(code: str) -> str:
    """A program that prints nothing is taken to mean the value of its last line, as in a notebook."""
    before, _, last = code.rpartition("\n")
    if "print(" in code or not re.fullmatch(r"(?!import |from |assert |def |pass$)[\w(][^#]*", last):
        return code
    assignment = _ASSIGNMENT.match(last)
    return f"{code}\nprint({assignment[1]})" if assignment else f"{before}\nprint({last})".strip()


async def _with_values(code: str) -> str:
    """The program with the true value of each top-level calculation as its comment, in place of any guess.

    That makes it working which a model with no tool can follow.
    """
    lines = code.split("\n")
    calculations = {at: found for at, line in enumerate(lines) if (found := _CALCULATION.fullmatch(line))}
    if not calculations:
        return code
    watched = list(lines)
    for at, found in calculations.items():
        watched[at] = f"{found[1]}; print('\\n{_MARK}', {at}, {found[2]})"
    for at, value in _VALUE.findall((await run_off_the_loop("\n".join(watched))).output):
        if found := calculations.get(int(at)):
            lines[int(at)] = f"{found[1].rstrip()}  # {value.removesuffix('.0')}"
    return "\n".join(lines)
