"""What the adaptive team would have done with replies that are already drawn."""

import numpy as np

from ...agents.debate.adaptive import still_needed
from ..stats import Array, Bootstrap, Statistic
from .results import AdaptiveTeam
from .samples import BLANK, Samples
from .votes import answer_counts, whole_vote

LEADS = (2, 3, 4, 5)


def replay(answers: Array, leads: tuple[int, ...] = LEADS) -> Array:
    """For each row of answers and each lead: the accuracy, its loss against the whole vote, and the votes."""
    rows, team = np.arange(len(answers)), answers.shape[1]
    counts = np.zeros((len(answers), answer_counts(answers).shape[1] + 1), np.int16)
    margins, accuracy = np.zeros(answers.shape, int), np.zeros(answers.shape)
    for seat in range(team):
        counts[rows, answers[:, seat] - BLANK] += 1
        second, first = np.sort(counts[:, 1:], axis=1)[:, -2:].T
        margins[:, seat], accuracy[:, seat] = first - second, whole_vote(counts)
    results = []
    for lead in leads:
        needed = np.array(
            [[still_needed(m, team - 1 - s, lead) for m in range(team + 1)] for s in range(team)]
        )
        last = (needed[np.arange(team), margins] == 0).argmax(axis=1)
        results.append([accuracy[rows, last], accuracy[:, -1] - accuracy[rows, last], last + 1])
    return np.moveaxis(np.array(results), -1, 0)


def adaptive_findings(samples: Samples, largest: int, bootstrap: Bootstrap) -> list[AdaptiveTeam]:
    """The adaptive team against the whole vote, on the same replies in the same random orders."""
    team = min(largest, samples.usual_depth)

    def measure(table: Array) -> Array:
        if table.shape[1] < team:
            return np.full((len(table), len(LEADS), 3), np.nan)
        orders = np.concatenate([shuffled[:, :team] for shuffled in samples.shuffles(table)])
        return replay(orders).reshape(-1, len(table), len(LEADS), 3).mean(axis=0)

    scores, rows = samples.for_each_item(samples.answer, measure), []
    for column, lead in enumerate(LEADS):
        accuracy, loss, used = Statistic.by_column(bootstrap.mean(scores[:, column]))
        rows.append(AdaptiveTeam(lead, team, accuracy, loss, used))
    return rows
