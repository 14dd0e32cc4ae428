"""Successive halving: each round tries fewer teams on more problems, within its share of the budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, inf

from ...runtime.budget.spending import Spending
from ..config import TuneSettings
from .evidence import Evidence, allowed, choose
from .grid import TeamGrid, TeamKind

ROUNDS = 4
"""After the pilot, which only finds out what each team costs."""
_PILOT_PROBLEMS = 2
_FEWEST_PROBLEMS = 24
"""A round that cannot afford this many tries fewer teams, because it could not tell them apart."""
_LAST_TEAMS = 4
_FOR_HELD_OUT = 0.25
_SURELY_AFFORDABLE = 0.8
"""The share of what is left that the last comparison plans to spend, since its costs are estimates."""


@dataclass(frozen=True)
class Round:
    teams: Sequence[str]
    """The recipe's own is always the first. In the held-out round the chosen team is the last."""
    problems: int


class Search:
    """It is told what was found on training problems, and never anything of the held-out ones."""

    def __init__(
        self, grid: TeamGrid, settings: TuneSettings, budget: Spending | None, problems: int
    ) -> None:
        self.evidence, self.rounds = Evidence(), list[Round]()
        self._settings, self._budget, self._problems = settings, budget, problems
        self._own = grid.own.name
        self._kinds: dict[str, TeamKind] = {name: each.kind for name, each in grid.candidates.items()}

    @property
    def problems_used(self) -> int:
        return sum(each.problems for each in self.rounds)

    def next_round(self, spent: Spending) -> Round | None:
        if not self.rounds:
            return Round(list(self._kinds), min(_PILOT_PROBLEMS, self._problems))
        rounds_left, unused = ROUNDS + 1 - len(self.rounds), self._problems - self.problems_used
        if not (rounds_left and unused):
            return None
        share = self._left(spent, kept=_FOR_HELD_OUT) * (1 / rounds_left)
        teams = self._survivors(rounds_left, share)
        doubling = max(_FEWEST_PROBLEMS, ceil(unused / (2**rounds_left - 1)))
        problems = min(unused, doubling, self._affordable(teams, share))
        return Round(teams, int(problems)) if problems >= 1 else None

    def held_out_round(self, spent: Spending, problems: int) -> Round:
        teams, chosen = self._finalists(), self.chosen()
        teams = [self._own, *(team for team in teams if team not in (self._own, chosen)), chosen]
        affordable = self._affordable(teams, self._left(spent) * _SURELY_AFFORDABLE)
        return Round(teams, int(min(problems, max(2, affordable))))

    def chosen(self) -> str:
        return choose(self.evidence, self._contenders(), self._kinds, self._settings.margin)

    def _contenders(self) -> list[str]:
        return allowed(self.evidence, self.rounds[-1].teams, self._settings)

    def _finalists(self) -> list[str]:
        """The recipe's team, the choice so far, the most accurate team, and the best agent and vote."""
        ranked = self.evidence.ranked(self.rounds[-1].teams)
        best = [
            next((team for team in ranked if self._kinds[team] == k), self._own) for k in ("single", "vote")
        ]
        leader = self.evidence.ranked(self._contenders())[0]
        return list(dict.fromkeys([self._own, *best, leader, self.chosen()]))

    def _survivors(self, rounds_left: int, share: Spending) -> list[str]:
        evidence, live = self.evidence, self.rounds[-1].teams
        if len(self.rounds) == 1:  # The pilot's scores say nothing.
            kept, waiting = [self._own], sorted(live[1:], key=evidence.cost)
            kept += [team for team in waiting if self._kinds[team] == "single"]
            most = len(live)
        else:
            kept, ranked = self._finalists(), evidence.ranked(self._contenders())
            waiting = evidence.by_promise([team for team in ranked if not evidence.beats(ranked[0], team)])
            most = ceil(len(live) * (_LAST_TEAMS / len(live)) ** (1 / (rounds_left + 1)))
        for team in waiting[:most]:
            if team not in kept and self._affordable([*kept, team], share) >= _FEWEST_PROBLEMS:
                kept.append(team)
        survivors = {*kept, *evidence.free_beside(kept, waiting)}
        return [team for team in live if team in survivors]

    def _left(self, spent: Spending, kept: float = 0) -> Spending:
        return self._budget * (1 - kept) - spent if self._budget else Spending(inf, inf)

    def _affordable(self, teams: Sequence[str], amount: Spending) -> float:
        """How many problems."""
        each = self.evidence.together(teams)
        counts = [
            have / need for have, need in ((amount.tokens, each.tokens), (amount.cost, each.cost)) if need
        ]
        return min((floor(count) for count in counts if count < inf), default=inf)
