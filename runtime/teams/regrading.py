"""Grading a stored debate again from its text, which costs no tokens."""

from dataclasses import replace
from random import Random
from typing import cast

from ...agents.checking import verdict_is_right
from ...agents.debate.agent import answer_of
from ...agents.debate.cascade import clear_leader
from ...agents.debate.panel import Panel
from ...agents.debate.trace import Trace, Turn
from ...agents.debate.verdicts import plurality
from ...agents.digest import digest
from ...agents.grading import is_correct
from ...agents.problem import Problem
from ..blocking import wait_for
from .spec import TeamSpec


def regraded(trace: Trace, problem: Problem, team: TeamSpec) -> Trace:
    """The trace as today's grader, gold answer and checker have it.

    Only a verdict that was a count is made again.
    """
    if problem.checker and not problem.checker.function:
        return trace  # It is as stored, and only its checker could say more.
    trace = replace(trace, problem=problem)
    if team.rules.protocol != "statements":  # Its answers are scores, and its verdict is a grade.
        turns = tuple(_reread(turn, problem) for turn in trace.turns)
        if turns != trace.turns:
            trace = _recounted(replace(trace, turns=turns), team)
    correct = wait_for(verdict_is_right(trace)) if problem.checker else is_correct(trace.answer, problem)
    return replace(trace, correct=correct)


def first_round(trace: Trace, team: TeamSpec) -> Trace:
    """What a one-round team that `counts_verdict` would have said, from the opening of a debate.

    The problem loses its checker, so that whoever takes the trace knows that it is still to be checked.
    """
    names, problem = {seat.name for seat in team.agents}, replace(trace.problem, checker=None)
    opening = tuple(turn for turn in trace.rounds[0] if turn.agent in names)
    trace = _recounted(replace(trace, problem=problem, turns=opening), team)
    return replace(trace, correct=is_correct(trace.answer, problem))


def _reread(turn: Turn, problem: Problem) -> Turn:
    if turn.persona is None:
        return turn
    return replace(
        turn, answer=answer_of(turn.text, turn.finish_reason, turn.persona, problem, turn.tool_calls)
    )


def _recounted(trace: Trace, team: TeamSpec) -> Trace:
    problem, adaptive = trace.problem, team.rules.protocol == "adaptive"
    if team.rules.protocol == "cascade" and (answer := clear_leader(problem, trace.rounds[-1])) is not None:
        return replace(trace, answer=answer)
    if not (adaptive or team.counts_verdict(problem)):
        return trace
    rule = plurality if adaptive else team.rule_for(problem)
    panel = Panel((), (), team.rules, rule, Random(digest(team.seed, problem.id, trace.sample)))
    return replace(trace, answer=cast(str | None, rule(problem, trace.rounds[-1], panel)))
