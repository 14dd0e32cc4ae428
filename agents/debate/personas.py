"""How an agent goes about a problem."""

from dataclasses import dataclass

STYLES = {
    "chain_of_thought": "Solve the problem step by step.",
    "self_critique": "Solve the problem, watch for mistakes, and check your work.",
    "program_of_thought": "Solve the problem as a short Python program, with each value in a comment.",
    "plain": "Solve the problem.",
    "thorough": "Reply to the last message. Cover everything that it asks for.",
    "careful": "Reply to the last message. Claim only what you have grounds for.",
    "concise": "Reply to the last message, clearly and in few words.",
}
PAPER = ("chain_of_thought", "self_critique", "program_of_thought")
"""The personas that fill the seats in turn, unless a recipe says otherwise."""
PROSE = ("thorough", "careful", "concise")
"""The same for open problems."""


@dataclass(frozen=True, slots=True)
class Persona:
    name: str
    style: str
    examples: tuple[tuple[str, str], ...] = ()
    """Worked examples, as (question, reply)."""


INTERNALIZED = Persona("internalized", "")
"""A trained model, which gets the bare question and writes its own debate."""


def label(name: str) -> str:
    """A speaker's name as a heading shows it."""
    return name.replace("_", " ").capitalize()
