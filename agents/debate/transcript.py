"""A debate as one text, which is what a model learns to write."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from .sums import working
from .trace import Trace, Turn

CONSENSUS = "<|Consensus|>"
END = "<|endofdebate|>"
TAG = re.compile(r"<\|(?:Round \d+ - [A-Za-z ]+|Agent \d+ [A-Za-z]+|Consensus|endofdebate)\|>")
_TOKEN_LIKE = re.compile(r"<(\|[^|<>\n]{1,60}\|)>")


Rung = Literal["full", "first_round", "one_voice", "sums", "verdict"]
"""How much of a debate a text shows, from all of it down to the bare verdict."""


def defuse(text: str) -> str:
    """Space out anything shaped like a tag, so that no tokenizer reads it as one."""
    return _TOKEN_LIKE.sub(r"< \1 >", text)


def untagged(text: str) -> str:
    return re.sub(rf"{TAG.pattern}:? ?", "", text).strip()


def round_tag(round: int) -> str:
    return f"<|Round {round} - {'Initial Solutions' if round == 1 else 'Revision'}|>"


def agent_tag(seat: int, round: int) -> str:
    return f"<|Agent {seat} {'Solution' if round == 1 else 'Revision'}|>"


def tags(agents: int, rounds: int) -> list[str]:
    """Every tag that a debate of this size can hold."""
    seats = [
        agent_tag(seat, round) for round in range(1, min(rounds, 2) + 1) for seat in range(1, agents + 1)
    ]
    return [*map(round_tag, range(1, rounds + 1)), *seats, CONSENSUS, END]


def seats(trace: Trace) -> dict[str, int]:
    """The number in each agent's tag, from 1 in the order of first speaking."""
    names = dict.fromkeys(turn.agent for turns in trace.rounds for turn in turns)
    return {name: seat for seat, name in enumerate(names, 1)}


def voices(trace: Trace) -> list[Turn]:
    """The finished turns that state the verdict, from the earliest round that has any."""
    for turns in trace.rounds:
        if found := [t for t in turns if t.answer == trace.answer and t.finish_reason == "stop"]:
            return found
    return []


def render(trace: Trace, rung: Rung = "full", voice: int = 0, last_sums: int | None = None) -> str:
    """The text of a debate that has a verdict. `voice` picks among `voices` for the rungs that show one."""
    seat, answer = seats(trace), defuse(trace.answer or "")
    verdict = f"The answer is {answer}."
    if rung == "verdict":
        blocks = []
    elif rung in ("one_voice", "sums"):
        candidates = voices(trace)
        chosen = [candidates[voice % len(candidates)]] if candidates else []
        if rung == "sums" and chosen and (sums := working(chosen[0].text, answer, last_sums)):
            chosen, verdict = [replace(chosen[0], text=sums)], answer
        blocks = [_block(turn, seat[turn.agent], 1) for turn in chosen]
    else:
        blocks = _round_blocks(trace.rounds if rung == "full" else trace.rounds[:1], seat)
    return "\n\n".join([*blocks, f"{CONSENSUS}: {verdict}", END])


def _round_blocks(rounds: Sequence[Sequence[Turn]], seat: dict[str, int]) -> list[str]:
    blocks = []
    for number, turns in enumerate(rounds, 1):
        blocks += [round_tag(number), *(_block(turn, seat[turn.agent], number) for turn in turns)]
    return blocks


def _block(turn: Turn, seat: int, round: int) -> str:
    return f"{agent_tag(seat, round)}: {defuse(turn.text.strip())}"


def verdict_text(text: str) -> str | None:
    """What a model's own trace says after its last consensus tag, or None if it never got there."""
    _, tag, verdict = text.rpartition(CONSENSUS)
    return verdict.partition(END)[0].removeprefix(":").strip() if tag else None
