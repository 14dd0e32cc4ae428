"""How an agent goes about a problem."""

from dataclasses import dataclass, field, replace
from typing import Self

from ..problem import Problem
from ..tasks.arithmetic import is_sum

STYLES = {
    "chain_of_thought": "Solve the problem step by step.",
    "self_critique": "Solve the problem, watch for mistakes, and check your work.",
    "program_of_thought": "Solve the problem as a short Python program, with each value in a comment.",
    "plain": "Solve the problem.",
    "thorough": "Give a complete, helpful reply.",
    "careful": "Give an accurate reply, and claim only what you have grounds for.",
    "concise": "Give a clear, brief reply.",
}
PROGRAMMER = "program_of_thought"
RUN_STYLE = "Solve the problem as a short Python program."
"""The programmer's style when its code is run, so that it need not guess the values."""
PAPER = ("chain_of_thought", "self_critique", "program_of_thought")
"""The personas that fill the seats in turn, unless a recipe says otherwise."""
PROSE = ("thorough", "careful", "concise")
"""The same for open problems and classification."""


@dataclass(frozen=True, slots=True)
class Persona:
    name: str
    style: str
    examples: tuple[tuple[str, str], ...] = ()
    """Worked examples, as (question, reply)."""
    examples_are_sums: bool = field(default=False, kw_only=True)
    """Whether those came from the arithmetic task, and so would mislead on any other question."""
    for_open: "Persona | None" = field(default=None, kw_only=True)
    """Who takes this seat on an open problem or a classification, where a program or a sum is no help."""
    runs_programs: bool = field(default=False, kw_only=True)
    """Whether it is told that its Python will be run."""

    def on(self, problem: Problem) -> "Persona":
        if self.for_open and (problem.kind == "open" or problem.labels):
            return self.for_open
        return self.without_sums() if self.examples_are_sums and not is_sum(problem.question) else self

    def without_sums(self) -> Self:
        return replace(self, examples=(), examples_are_sums=False) if self.examples_are_sums else self

    def also_told(self, instruction: str) -> Self:
        for_open = self.for_open and self.for_open.also_told(instruction)
        return replace(self, style=f"{self.style} {instruction}", for_open=for_open)


INTERNALIZED = Persona("internalized", "")
"""A trained model, which gets the bare conversation and writes its own debate."""


def label(name: str) -> str:
    """A speaker's name as a heading shows it."""
    return name.replace("_", " ").capitalize()
