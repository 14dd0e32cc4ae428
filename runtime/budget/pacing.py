"""How many debates to have under way, so that the budget does not run out with many half done."""

from ...agents.problem import Problem
from ..teams.spec import TeamSpec
from .ledger import LedgerHandle
from .spending import Spending

_BYTES_A_TOKEN = 3
_TOKENS_OF_INSTRUCTIONS = 100
_MOST_REFUSALS = 3


class Pacing:
    """Only an estimate, which decides how much is wasted. The ledger is what keeps to the budget."""

    def __init__(self, budget: Spending, ledger: LedgerHandle) -> None:
        self.budget, self.ledger = budget, ledger
        self.refusals = 0
        """The debates that the ledger has stopped."""
        self._largest: Spending | None = None

    def note_debate(self, spent: Spending) -> None:
        self._largest = spent.at_least(self._largest or Spending())

    async def allows(self, team: TeamSpec, problem: Problem, under_way: int, usual: Spending) -> bool:
        """Debates run together only if each could run to its limits. One alone needs what is `usual`."""
        left = self.budget - await self.ledger.call("settled")
        if not under_way:
            # With much left, a refusal says only that its problem was large.
            may_go_on = not self.refusals or (
                self.refusals < _MOST_REFUSALS and left.covers(self.budget * 0.5)
            )
            return may_go_on and left.covers(usual)
        if self._largest is None or self.refusals:  # The first shows whether a server bills past its limits.
            return False
        return left.covers(self._largest.at_least(_at_its_limits(team, problem)) * (under_way + 1))


def _at_its_limits(team: TeamSpec, problem: Problem) -> Spending:
    """A debate in which every round is held and every reply is as long as it may be."""
    rules, limits = team.rules, sorted((seat.first_limit for seat in team.agents), reverse=True)
    heard = sum(limits if rules.peers == "all" else limits[: max(2, rules.peer_count) + 1])
    asked = _TOKENS_OF_INSTRUCTIONS + sum(_tokens(message["content"]) for message in problem.messages)
    total = Spending()
    for seat in team.agents:
        opening = asked + sum(_tokens(text) for example in seat.persona.examples for text in example)
        prompts = rules.rounds * opening + (rules.rounds - 1) * heard
        total += Spending.on(seat.model, prompts, rules.rounds * seat.first_limit)
    for seat in team.speakers[len(team.agents) :]:
        total += Spending.on(seat.model, asked + heard, seat.first_limit)
    return total


def _tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // _BYTES_A_TOKEN
