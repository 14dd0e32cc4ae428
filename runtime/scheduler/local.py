"""One debate in this process, with no Ray and no run folder."""

from dataclasses import replace

from ...agents.debate.chat import Listener
from ...agents.debate.trace import Trace
from ...agents.problem import Problem
from ..blocking import wait_for
from ..budget.ledger import Ledger
from ..budget.prices import check_prices
from ..budget.spending import budget_of
from ..hosting.host import Clients, Host
from ..teams.spec import TeamSpec
from ..teams.tool_support import check_tool_support


def hold_debate(team: TeamSpec, problem: Problem, listener: Listener | None = None) -> Trace:
    """The agents see only this problem, and none of the worked examples of the recipe's task."""
    agents = tuple(replace(seat, persona=seat.persona.without_sums()) for seat in team.agents)
    return debate_here(team.varied(agents=agents), problem, listener)


def debate_here(team: TeamSpec, problem: Problem, listener: Listener | None = None) -> Trace:
    """The team's budget, if it has one, is for this debate alone."""
    team = team.for_problems(lambda: [problem])
    models, budget = [seat.model for seat in team.speakers], budget_of(team.scheduling)
    check_prices(team.speakers, team)
    check_tool_support(team.agents)

    async def hold() -> Trace:
        async with Host(Clients(models), ledger=budget and Ledger(budget)) as host:
            return await team.play_and_score(problem, host.engines, listener=listener)

    return wait_for(hold())
