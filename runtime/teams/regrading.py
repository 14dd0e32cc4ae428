"""Grading a stored debate again from its text, which costs no tokens."""

from dataclasses import replace
from inspect import iscoroutinefunction
from random import Random
from typing import cast

from ...agents.debate.agent import answer_of
from ...agents.debate.panel import Panel, VerdictRule
from ...agents.debate.pooling import rule_for
from ...agents.debate.trace import Trace, Turn
from ...agents.debate.verdicts import plurality
from ...agents.digest import digest
from ...agents.grading import is_correct
from ...agents.problem import Problem
from .spec import TeamSpec


def regraded(trace: Trace, problem: Problem, team: TeamSpec) -> Trace:
    """The trace as today's grader and gold answer have it. Only a verdict that was a count is made again."""
    trace = replace(trace, problem=problem, correct=is_correct(trace.answer, problem))
    if team.rules.protocol == "statements":  # Its answers are scores, and its verdict is a grade.
        return trace
    turns = tuple(_reread(turn, problem) for turn in trace.turns)
    if turns == trace.turns:
        return trace
    trace, rule = replace(trace, turns=turns), _counting_rule(team)
    return _recounted(trace, rule, team) if rule else trace


def first_round(trace: Trace, team: TeamSpec) -> Trace:
    """What a one-round team would have said, from the opening of a debate that its agents were in."""
    names = {seat.name for seat in team.agents}
    opening = tuple(turn for turn in trace.rounds[0] if turn.agent in names)
    return _recounted(replace(trace, turns=opening), team.verdict, team)


def _counting_rule(team: TeamSpec) -> VerdictRule | None:
    """The rule that gave the verdict from the last answers, unless it took a model or a user's code."""
    if team.rules.protocol == "adaptive":
        return plurality
    return None if team.rules.is_custom or iscoroutinefunction(team.verdict) else team.verdict


def _reread(turn: Turn, problem: Problem) -> Turn:
    if turn.persona is None:
        return turn
    return replace(turn, answer=answer_of(turn.text, turn.finish_reason, turn.persona, problem))


def _recounted(trace: Trace, rule: VerdictRule, team: TeamSpec) -> Trace:
    problem = trace.problem
    panel = Panel((), (), team.rules, rule, Random(digest(team.seed, problem.id, trace.sample)))
    answer = cast(str | None, rule_for(problem, rule)(problem, trace.rounds[-1], panel))
    return replace(trace, answer=answer, correct=is_correct(answer, problem))
