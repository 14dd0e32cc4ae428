"""A vote that stops asking once it is settled."""

from asyncio import gather
from collections.abc import Mapping

from ..errors import InputError
from ..problem import Problem
from .panel import Panel
from .vote import leader, tally


def top_two(votes: Mapping[str, int]) -> tuple[int, int]:
    first, second, *_ = sorted([*votes.values(), 0, 0], reverse=True)
    return first, second


def still_needed(margin: int, unasked: int, lead: int) -> int:
    """The fewest further votes that could settle it: by a margin of `lead`, or one that cannot be caught."""
    return max(0, min(lead - margin, (unasked - margin) // 2 + 1, unasked))


async def adaptive(problem: Problem, panel: Panel) -> str | None:
    """Agents answer alone, a few at a time, until one answer is `lead` votes ahead. The plurality wins."""
    if problem.kind in ("estimate", "open"):
        raise InputError(
            f"The adaptive team counts equal answers, and problem '{problem.id}' is of the kind "
            f"{problem.kind}: use the debate protocol."
        )
    answers: list[str | None] = []
    while True:
        votes = tally(answers, problem)
        first, second = top_two(votes)
        unasked = panel.agents[len(answers) :]
        if not (wave := still_needed(first - second, len(unasked), panel.rules.lead)):
            return leader(votes, panel.random)
        answers += [turn.answer for turn in await gather(*(a.speak(problem) for a in unasked[:wave]))]
