"""The team-size study of reply tables and run folders."""

from collections.abc import Container, Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ...agents.errors import InputError
from ..json_form import returning_json
from ..replies import ReplyRow, load_replies
from ..stats import RESAMPLES
from .analysis import analyse
from .arms import Condition, arm_findings, conditions_of
from .reading import read_samples
from .results import TeamStudy
from .votes import LARGEST


def team_study(
    source: str | Path,
    *more: str | Path,
    margin: float = 1.0,
    largest: int | None = None,
    ids: Container[str] | None = None,
    resamples: int = RESAMPLES,
) -> TeamStudy:
    """`margin` is in points, and several sources are pooled by item id."""
    if not 0 <= margin <= 100:
        raise InputError(f"The margin is in points, from 0 to 100, and cannot be {margin}.")
    if largest is not None and not 1 <= largest <= LARGEST:
        raise InputError(f"The largest team is from 1 to {LARGEST}, and cannot be {largest}.")

    def study(replies: Iterable[ReplyRow]) -> TeamStudy:
        wanted = (reply for reply in replies if ids is None or reply.problem.id in ids)
        return study_replies(wanted, source, margin, largest, resamples)

    def study_condition(condition: Condition) -> TeamStudy:
        found = study(condition.replies())
        if forecast := found.forecast:
            advice = replace(forecast.advice, recipe=forecast.advice.recipe + condition.recipe_lines())
            forecast = replace(forecast, advice=advice)
        return replace(found, forecast=forecast, condition=condition.name, arms=arm_findings(condition, ids))

    if not more and (conditions := conditions_of(source)):
        first, *others = conditions
        return replace(study_condition(first), conditions={c.name: study_condition(c) for c in others})
    return study(chain.from_iterable(map(_replies, (source, *more))))


study_team = returning_json(team_study)


def study_replies(
    replies: Iterable[ReplyRow],
    source: str | Path,
    margin: float = 1.0,
    largest: int | None = None,
    resamples: int = RESAMPLES,
) -> TeamStudy:
    reading = read_samples(replies)
    parts = [analyse(s, largest, margin / 100, resamples) for s in (reading.votes, reading.estimates) if s]
    if not parts:
        reason = "none has a gold answer to grade against" if reading.ungraded else "no item is selected"
        raise InputError(f"There are no replies to study in {source}: {reason}.")
    return replace(parts[0], ungraded=reading.ungraded, estimate_items=parts[1] if parts[1:] else None)


def _replies(source: str | Path) -> Iterable[ReplyRow]:
    conditions = conditions_of(source)
    return conditions[0].replies() if conditions else load_replies(source)
