"""What stands for the gold answer where a problem has none: the debate's verdict, or the group's vote."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...agents.debate.trace import Trace
from ...agents.debate.vote import tally
from ...agents.problem import Problem
from ..config import GrpoSettings
from .rewards import lacks_gold


def with_verdicts(
    problems: Iterable[Problem], debates: Iterable[Trace], settings: GrpoSettings
) -> Iterator[Problem]:
    """A problem that was debated several times takes its commonest verdict, unless two are tied."""
    verdicts: dict[int, list[str | None]] = defaultdict(list)
    for trace in debates:
        verdicts[hash(trace.problem.wording)].append(trace.answer)
    for problem in problems:
        if lacks_gold(settings, problem):
            problem = _answered(problem, verdicts.get(hash(problem.wording), ()), least_votes=1)
        yield problem


def with_votes(
    problems: Sequence[Problem], rollouts: Iterable[tuple[int, str | None]], settings: GrpoSettings
) -> dict[int, Problem]:
    """The problems of a step by index, from each rollout's problem and answer.

    An answer needs two votes. Without a winner no rollout is right, so the group teaches only its form.
    """
    groups: dict[int, list[str | None]] = defaultdict(list)
    for index, answer in rollouts:
        groups[index].append(answer)
    return {
        index: _answered(problem, answers, least_votes=2) if lacks_gold(settings, problem) else problem
        for index, answers in groups.items()
        for problem in [problems[index]]
    }


def _answered(problem: Problem, answers: Sequence[str | None], least_votes: int) -> Problem:
    votes = tally(answers, problem)
    most = max([least_votes, *votes.values()])
    leaders = [answer for answer, count in votes.items() if count == most]
    return replace(problem, gold=leaders[0]) if len(leaders) == 1 else problem
