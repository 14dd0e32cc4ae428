"""What the trials so far show of each team, and which team they favour."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import get_args

from ...agents.debate.trace import Trace
from ...agents.problem import Problem
from ...runtime.budget.spending import Spending
from ..config import TuneSettings
from ..evaluation.marks import Attempt
from ..evaluation.summary import paired_gain
from .grid import TeamKind
from .trials import Trial, outcomes_in, requests_in

_SAME_PRICE = 1.1


class Evidence:
    """Teams that are compared here must have been on the same problems."""

    def __init__(self) -> None:
        self.attempts: dict[str, list[Attempt]] = defaultdict(list)
        self.problems = 0
        self._requests: dict[str, set[str]] = defaultdict(set)
        self._prices: dict[str, Spending] = {}

    def add(self, trial: Trial, traces: Iterable[Trace], failed: Iterable[Problem] = ()) -> None:
        """`failed` are the problems that no team can ever debate."""
        for trace in traces:
            self.problems += 1
            for turn in requests_in(trace):
                tokens = turn.prompt_tokens + turn.completion_tokens
                self._prices[str(turn.note)] = Spending(tokens, trial.cost(asdict(turn)))
            for team, attempt, requests in outcomes_in(trace):
                self.attempts[team].append(attempt)
                self._requests[team].update(requests)
        for problem in failed:
            for team in trial.teams:
                self.attempts[team].append(Attempt.failed(problem, 0, trial.metric))

    @property
    def lacks_scores(self) -> bool:
        """Whether there were answers for a judge to score, and it scored none."""
        marks = [a.mark for each in self.attempts.values() for a in each if a.answer is not None]
        return bool(marks) and all(mark is None for mark in marks)

    def score(self, team: str) -> float:
        return fmean(attempt.mark or 0 for attempt in self.attempts[team])

    def cost(self, team: str) -> tuple[float, float]:
        """Of its debate of one problem: in money, where all teams have a price, and then in tokens."""
        usages = [attempt.usage for attempt in self.attempts[team] if attempt.usage] or [defaultdict(float)]
        tokens = fmean(usage["prompt_tokens"] + usage["completion_tokens"] for usage in usages)
        return fmean(usage.get("cost", 0) for usage in usages), tokens

    def together(self, teams: Iterable[str]) -> Spending:
        """What a trial of these teams on one problem spends."""
        prices = [self._prices[key] for key in self._requests_of(teams) if key in self._prices]
        return Spending(sum(p.tokens for p in prices), sum(p.cost for p in prices)) * (1 / self.problems)

    def free_beside(self, teams: Iterable[str], others: Iterable[str]) -> list[str]:
        """Those of `others` that have asked nothing which one of `teams` did not."""
        paid = self._requests_of(teams)
        return [team for team in others if self._requests[team] <= paid]

    def ranked(self, teams: Iterable[str]) -> list[str]:
        return sorted(teams, key=lambda team: (-round(self.score(team), 9), self.cost(team)))

    def by_promise(self, teams: Sequence[str]) -> list[str]:
        """By how few others are both cheaper and as accurate, so that a cheap runner-up is not lost."""
        places = {team: (self.cost(team), self.score(team)) for team in teams}

        def betters(team: str) -> int:
            cost, score = places[team]
            return sum(
                other_cost < cost and other_score >= score for other_cost, other_score in places.values()
            )

        return sorted(self.ranked(teams), key=betters)

    def beats(self, team: str, other: str) -> bool:
        gain = paired_gain(self.attempts[team], self.attempts[other])
        return gain is not None and gain["interval"][0] > 0

    def _requests_of(self, teams: Iterable[str]) -> set[str]:
        return set().union(*(self._requests[team] for team in teams))


def allowed(evidence: Evidence, teams: Sequence[str], settings: TuneSettings) -> list[str]:
    """Those that cost no more than the settings let them. The first is the recipe's own."""
    if settings.max_cost_ratio is None:
        return list(teams)
    measure = 0 if any(evidence.cost(team)[0] for team in teams) else 1
    most = settings.max_cost_ratio * evidence.cost(teams[0])[measure]
    return [team for team in teams if evidence.cost(team)[measure] <= most]


def choose(evidence: Evidence, teams: Collection[str], kinds: Mapping[str, TeamKind], margin: float) -> str:
    """The cheapest team that is as good as the most accurate, whose lead is partly luck.

    It may be behind by `margin` points, or by one standard error. A simpler kind of team has to be beaten.
    """
    leader, simplicity = evidence.ranked(teams)[0], get_args(TeamKind).index

    def is_as_good(team: str) -> bool:
        if (lead := paired_gain(evidence.attempts[leader], evidence.attempts[team])) is None:
            return team == leader
        if simplicity(kinds[team]) < simplicity(kinds[leader]) and lead["interval"][0] <= 0:
            return True
        return lead["difference"] <= max(margin / 100, lead["stderr"])

    as_good = [team for team in teams if team == leader or is_as_good(team)]
    cheapest = min(as_good, key=lambda team: (evidence.cost(team), simplicity(kinds[team])))
    # Between personas of about one price, a few tokens should not outweigh the better score.
    cost, tokens = evidence.cost(cheapest)
    alike = (team for team in as_good if evidence.cost(team) <= (cost * _SAME_PRICE, tokens * _SAME_PRICE))
    return evidence.ranked(team for team in alike if kinds[team] == kinds[cheapest])[0]
