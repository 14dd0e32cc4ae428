"""Pairing the reply that won a debate with one that lost."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...agents.debate.dissent import agreement, losing_turn
from ...agents.debate.trace import Trace
from ...agents.debate.transcript import render
from ...agents.digest import digest
from ...agents.problem import Problem
from ..config import SftSettings


@dataclass(frozen=True, slots=True)
class PreferencePair:
    problem: Problem
    chosen: str
    rejected: str
    margin: float
    """The share of the agents that ended on the verdict, less the share that ended on the losing answer."""


def preference_pairs(
    debates: Iterable[Trace], sft: SftSettings, seed: int, left_out: Counter[str]
) -> list[PreferencePair]:
    """One pair from each debate that has a loser, in the form that SFT taught. The others are counted.

    The loser may be from any round, so a debate in which every agent came round has the widest margin.
    """
    rung, pairs = "sums" if sft.ladder.sums > sft.ladder.one_voice else "one_voice", []
    for won in sorted(debates, key=lambda t: digest(seed, t.problem.key, t.problem.id, t.sample)):
        if (loser := losing_turn(won)) is None or loser.answer is None:
            left_out["no_loser"] += 1
        elif (margin := _margin(won, lost := replace(won, answer=loser.answer))) <= 0:
            left_out["no_margin"] += 1
        else:
            voice = digest(seed, won.problem.key)
            chosen, rejected = (render(side, rung, voice, sft.last_sums) for side in (won, lost))
            pairs.append(PreferencePair(won.problem, chosen, rejected, margin))
    return pairs


def _margin(won: Trace, lost: Trace) -> float:
    if won.problem.kind == "open":  # Each reply has one vote, its author's, so the count says nothing.
        return 1
    turns = [turn for turns in won.rounds for turn in turns]
    return agreement(won, turns) - agreement(lost, turns)
