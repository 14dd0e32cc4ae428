"""Instructions and follow-up questions whose replies a few lines of code can mark."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

from ...agents.debate.chat import assistant, user
from ...agents.problem import Problem

_TOPICS = ("rain", "trains", "apples", "libraries", "mountains", "cats", "coffee", "winter", "rivers", "owls")
_INSTRUCTIONS = {
    "Write a sentence about {} that contains the word lantern.": r"(?is).*\blanterns?\b.*",
    "Write a sentence about {}. Begin it with the word Yesterday.": r"(?s)\W*Yesterday\b.*",
    "Ask me a question about {}. End with a question mark.": r"(?s).*\?\W*",
    "List exactly three facts about {}, numbered 1. 2. 3.": r"(?ms)(?!.*^4\.).*^1\..*^2\..*^3\..*",
    "Describe {} in ten words or fewer.": r"\S+(?:\s+\S+){0,9}",
    "Write a sentence about {} with no commas.": r"[^,]+",
}
_FACTS = (
    ("My name is {}.", "What is my name?", "Priya Tomas Ingrid Kwame Lucia Omar Hana Felix"),
    ("I live in {}.", "Where do I live?", "Lisbon Nairobi Osaka Quito Tallinn Perth Hanoi Leeds"),
    ("My dog is called {}.", "What is my dog called?", "Biscuit Juno Pepper Otis Maple Ziggy Nori Fig"),
    ("I play the {}.", "Which instrument do I play?", "cello oboe banjo harp tuba flute viola sitar"),
    ("I work as a {}.", "What is my job?", "plumber nurse florist pilot baker welder tailor dentist"),
)


@dataclass(frozen=True)
class ChatCheck:
    problem: Problem
    """Its category is `instructions` or `follow_ups`."""
    passes: Callable[[str], bool]


def chat_checks() -> Iterator[ChatCheck]:
    for number, (topic, (instruction, form)) in enumerate(product(_TOPICS, _INSTRUCTIONS.items())):
        problem = Problem(
            f"instruction_{number}", instruction.format(topic), None, "open", (), "instructions"
        )
        yield ChatCheck(problem, partial(_follows, form))
    for said, question, values in _FACTS:
        for value in values.split():
            history = (user(said.format(value)), assistant("Thanks for telling me. How can I help?"))
            problem = Problem(f"follow_up_{value}", question, None, "open", (), "follow_ups", history=history)
            yield ChatCheck(problem, partial(_mentions, value))


def _follows(form: str, reply: str) -> bool:
    # A student that answers everything as if it were a sum would pass the loosest forms by accident.
    is_verdict = reply.strip().startswith("The answer is") or not re.search(r"[^\W\d]{3}", reply)
    return not is_verdict and bool(re.fullmatch(form, reply.strip()))


def _mentions(word: str, reply: str) -> bool:
    return bool(re.search(rf"\b{word}\b", reply, re.IGNORECASE))
