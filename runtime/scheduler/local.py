"""One debate in this process, with no Ray and no run folder."""

from ...agents.debate.trace import Trace
from ...agents.problem import Problem
from ..blocking import wait_for
from ..hosting.host import Clients, Host
from ..teams.speakers import Listener
from ..teams.spec import TeamSpec


def hold_debate(team: TeamSpec, problem: Problem, listener: Listener | None = None) -> Trace:
    async def hold() -> Trace:
        async with Host(Clients(seat.model for seat in team.speakers)) as host:
            return await team.play_and_score(problem, host.engines, listener=listener)

    return wait_for(hold())
