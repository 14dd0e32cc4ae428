"""A debate that brings in more agents, and more rounds, only while there is disagreement."""

from asyncio import gather
from collections.abc import Sequence

from ..grading import same_answer
from ..problem import Problem
from .adaptive import top_two
from .panel import Panel
from .trace import Turn
from .verdicts import majority
from .vote import tally

_LEAD = 2


async def cascade(problem: Problem, panel: Panel) -> str | None:
    """Seats speak in order until one answer is two votes ahead. If none gets there, all try another round."""
    latest: list[Turn] = []
    for round in range(1, panel.rules.rounds + 1):
        heard, latest = latest, []
        while wave := _next_wave(problem, panel, latest, is_last=round == panel.rules.rounds):
            speakers = panel.agents[len(latest) :][:wave]
            latest += await gather(
                *(a.speak(problem, round, _distinct(problem, panel.visible(a, heard))) for a in speakers)
            )
        if (answer := clear_leader(problem, latest)) is not None:
            return answer
    return await panel.decide(problem, latest)


def clear_leader(problem: Problem, turns: Sequence[Turn]) -> str | None:
    votes = tally([turn.answer for turn in turns], problem)
    first, second = top_two(votes)
    return max(votes, key=votes.__getitem__) if first - second >= _LEAD else None


def _next_wave(problem: Problem, panel: Panel, spoken: Sequence[Turn], is_last: bool) -> int:
    """The fewest further turns that could settle the round, or 0 if none can change the verdict."""
    first, second = top_two(tally([turn.answer for turn in spoken], problem))
    needed, unasked = _LEAD - (first - second), len(panel.agents) - len(spoken)
    out_of_reach = needed > unasked and first + unasked <= len(panel.agents) // 2
    if is_last and panel.verdict is majority and out_of_reach:
        return 0
    return max(0, min(needed, unasked))


def _distinct(problem: Problem, turns: Sequence[Turn]) -> list[Turn]:
    """The first turn that gave each answer."""
    views: list[Turn] = []
    for turn in turns:
        answer = turn.answer
        if answer is not None and not any(same_answer(str(view.answer), answer, problem) for view in views):
            views.append(turn)
    return views
