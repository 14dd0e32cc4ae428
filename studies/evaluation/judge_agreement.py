"""How well a recipe's judges agree with a file of yes-or-no labels."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...agents.debate.judge import YES
from ...agents.errors import InputError
from ...agents.problem import Problem
from ...agents.tasks import cells
from ...agents.tasks.columns import Columns
from ...agents.tasks.tables import read_table
from ...runtime.blocking import wait_for
from ...runtime.hosting.hardware import Hardware
from ...runtime.ray_session import ray_session
from ...runtime.teams.spec import TeamSpec
from ..stats import Bootstrap, Statistic, ratio

_COLUMNS = ("question", "reply", "label")
_LABELS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_AT_ONCE = 256
Labelled = tuple[Problem, str, bool]


@dataclass(frozen=True)
class JudgeAgreement:
    """`agreement` and `kappa` are None when no reply was scored."""

    n: int
    unscored: int
    missed: int
    false_alarms: int
    agreement: Statistic | None
    kappa: Statistic | None


def judge_agreement(path: str, team: TeamSpec) -> JudgeAgreement:
    """The judges say yes at a mean score of a half or more. A failed judgement is left out, and counted."""
    if not team.judges:
        raise InputError("The recipe has no judge: add a [judges.NAME] section with a rubric.")
    rows = read_labels(path)
    with ray_session():
        from ...runtime.hosting.judges import judge_service

        with judge_service(team, Hardware.of_cluster()) as judges:

            async def score(some: Sequence[Labelled]) -> list[float | None]:
                return await asyncio.gather(*(judges.score(problem, reply) for problem, reply, _ in some))

            chunks = (rows[start : start + _AT_ONCE] for start in range(0, len(rows), _AT_ONCE))
            scores = [each for chunk in chunks for each in wait_for(score(chunk))]
    return agreement([label for *_, label in rows], scores)


def agreement(labels: Sequence[bool], scores: Sequence[float | None]) -> JudgeAgreement:
    pairs = [(label, score >= YES) for label, score in zip(labels, scores, strict=True) if score is not None]
    unscored = len(labels) - len(pairs)
    if not pairs:
        return JudgeAgreement(n=0, unscored=unscored, missed=0, false_alarms=0, agreement=None, kappa=None)
    table = np.array([(label, said, label == said) for label, said in pairs], float)
    labelled, said, agreed = Bootstrap(len(pairs)).mean(table).T
    by_chance = labelled * said + (1 - labelled) * (1 - said)
    return JudgeAgreement(
        n=len(pairs),
        unscored=unscored,
        missed=pairs.count((True, False)),
        false_alarms=pairs.count((False, True)),
        agreement=Statistic.of(agreed),
        kappa=Statistic.of(ratio(agreed - by_chance, 1 - by_chance)),
    )


def read_labels(path: str) -> list[Labelled]:
    rows = []
    for place, row in read_table(path, Columns(_COLUMNS, _COLUMNS[1:])):
        try:
            cells.require(row, _COLUMNS)
            question, reply, label = (cells.text(row[name], name) or "" for name in _COLUMNS)
            if label.lower() not in _LABELS:
                raise ValueError(f"the label {label!r:.40} is neither yes nor no.")
        except ValueError as error:
            raise InputError(f"{path}, {place}: {error}") from None
        rows.append((Problem(place, question, kind="open"), reply, _LABELS[label.lower()]))
    if not rows:
        raise InputError(f"{path} has no labels.")
    return rows
