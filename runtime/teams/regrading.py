"""Grading a stored debate again from its text, which costs no tokens."""

from dataclasses import replace
from inspect import iscoroutinefunction
from random import Random
from typing import cast

from ...agents.debate.panel import Panel
from ...agents.debate.personas import INTERNALIZED
from ...agents.debate.pooling import rule_for
from ...agents.debate.protocols import PROTOCOLS
from ...agents.debate.trace import Trace, Turn
from ...agents.debate.verdicts import VERDICTS
from ...agents.digest import digest
from ...agents.grading import is_correct, read_answer
from ...agents.problem import Problem
from .spec import TeamSpec


def regraded(trace: Trace, problem: Problem, team: TeamSpec) -> Trace:
    """The trace as today's grader and gold answer have it. A verdict that took a model's word stands."""
    turns = tuple(_reread(turn, problem) for turn in trace.turns)
    changed, trace = turns != trace.turns, replace(trace, problem=problem, turns=turns)
    built_in = team.protocol in PROTOCOLS.values() and team.verdict in VERDICTS.values()
    if changed and built_in and not iscoroutinefunction(team.verdict):
        return _recounted(trace, team)
    return replace(trace, correct=is_correct(trace.answer, problem))


def first_round(trace: Trace, team: TeamSpec) -> Trace:
    """What a one-round team would have said, from the opening of a debate that its agents were in."""
    names = {seat.name for seat in team.agents}
    return _recounted(replace(trace, turns=tuple(t for t in trace.rounds[0] if t.agent in names)), team)


def _reread(turn: Turn, problem: Problem) -> Turn:
    finished = turn.finish_reason == "stop"
    if turn.persona is None or (turn.persona == INTERNALIZED.name and not finished):
        return turn
    return replace(turn, answer=read_answer(turn.text, problem, finished))


def _recounted(trace: Trace, team: TeamSpec) -> Trace:
    problem = trace.problem
    panel = Panel((), (), team.settings, team.verdict, Random(digest(team.seed, problem.id, trace.sample)))
    answer = cast(str | None, rule_for(problem, team.verdict)(problem, trace.rounds[-1], panel))
    return replace(trace, answer=answer, correct=is_correct(answer, problem))
