"""The ways to hold a debate."""

from asyncio import gather

from ..problem import Problem
from .adaptive import adaptive
from .cascade import cascade
from .panel import DebateProtocol, Panel
from .statements import statements
from .trace import Turn


async def debate(problem: Problem, panel: Panel) -> str | None:
    """The paper's: all answer alone, read each other and answer again, and the last round decides."""
    latest: list[Turn] = []
    for round in range(1, panel.rules.rounds + 1):
        latest = await gather(*(a.speak(problem, round, panel.visible(a, latest)) for a in panel.agents))
        if panel.settled(problem, latest):
            break
    return await panel.decide(problem, latest)


async def in_turn(problem: Problem, panel: Panel) -> str | None:
    """One speaks at a time, having read what each has said most recently."""
    latest: list[Turn] = []
    for round in range(1, panel.rules.rounds + 1):
        for agent in panel.agents:
            turn = await agent.speak(problem, round, panel.visible(agent, latest))
            latest = [*(earlier for earlier in latest if earlier.agent != agent.name), turn]
        if panel.settled(problem, latest):
            break
    return await panel.decide(problem, latest)


async def sides(problem: Problem, panel: Panel) -> str | None:
    """Odd seats propose an answer, even seats oppose it, and the verdict rule, usually a judge, decides."""
    camps = [
        (panel.agents[0::2], "You propose: argue for the answer you believe, and rebut any objection."),
        (panel.agents[1::2], "You oppose: find the flaw in the proposal, and argue for a better answer."),
    ]
    heard: list[Turn] = []
    for round in range(1, panel.rules.rounds + 1):
        for camp, note in camps:
            latest = heard[-len(panel.agents) :]
            heard += await gather(*(a.speak(problem, round, panel.visible(a, latest), note) for a in camp))
        if panel.settled(problem, heard[-len(panel.agents) :]):
            break
    return await panel.decide(problem, heard[-len(panel.agents) :])


PROTOCOLS: dict[str, DebateProtocol] = {
    "debate": debate,
    "cascade": cascade,
    "in_turn": in_turn,
    "sides": sides,
    "adaptive": adaptive,
    "statements": statements,
}
