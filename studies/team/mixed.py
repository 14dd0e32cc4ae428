"""Teams of different models, chosen on half of the items and scored on the other half."""

from collections import Counter
from functools import cache
from itertools import combinations

import numpy as np

from ..stats import Array, Bootstrap, Statistic
from .estimates import running_mean, within_ten
from .results import MixedTeam
from .samples import Samples
from .votes import answer_counts, whole_vote

SPLITS = 10
_SHORTLIST = 8
"""Every team of the best few members is tried."""
_MOST_SAMPLES = 5
_FEWEST_ITEMS = 4


def _line_ups(samples: Samples) -> Array:
    """Replies' values by item, line-up and model. A line-up takes one sample from each model."""
    models = len(samples.models)
    cell = samples.item * models + samples.model
    order, depth = np.lexsort((samples.seat, cell)), np.bincount(cell).reshape(-1, 1, models)
    starts = (np.cumsum(depth) - depth.ravel()).reshape(depth.shape)
    turn = np.arange(min(depth.max(), _MOST_SAMPLES))[:, None]
    return (samples.answer if samples.log_error is None else samples.log_error)[order[starts + turn % depth]]


def mixed_findings(samples: Samples, resamples: int) -> MixedTeam | None:
    """None unless several models all replied to a few of the same items."""
    complete = ~np.isnan(samples.model_means(np.zeros(len(samples.item))).sum(axis=1))
    if len(samples.models) < 2 or complete.sum() < _FEWEST_ITEMS:
        return None
    samples = samples.where(complete[samples.item])
    line_ups = _line_ups(samples)

    @cache
    def score(team: tuple[int, ...]) -> Array:
        seated = line_ups[..., team].reshape(-1, len(team))
        if samples.log_error is None:
            right = whole_vote(answer_counts(seated))
        else:
            right = within_ten(running_mean(seated)[:, -1])
        return right.reshape(samples.items, -1).mean(axis=1, dtype=np.float32)

    alone = np.column_stack([score((model,)) for model in range(len(samples.models))])
    held_out, teams, bests = np.zeros((2, samples.items)), Counter(), Counter()
    random = np.random.default_rng(0)
    for _ in range(SPLITS):
        half = random.permutation(samples.items) % 2 == 0
        for choosing in (half, ~half):
            ranked = np.argsort(-alone[choosing].mean(axis=0), kind="stable")[:_SHORTLIST].tolist()
            options = (team for n in range(2, len(ranked) + 1) for team in combinations(sorted(ranked), n))
            weights = choosing.astype(np.float32)
            team = max(options, key=lambda team, weights=weights: score(team) @ weights)
            held_out += np.stack([score(team), alone[:, ranked[0]]]) * ~choosing / SPLITS
            teams[team] += 1
            bests[ranked[0]] += 1
    bootstrap = Bootstrap(samples.items, resamples)
    team, best, mean = map(bootstrap.mean, (*held_out, alone.mean(axis=1)))
    return MixedTeam(
        items=samples.items,
        members=[samples.models[model] for model in teams.most_common(1)[0][0]],
        best_model=samples.models[bests.most_common(1)[0][0]],
        best_member_wins=bool(best[0] >= team[0] - 1e-9),
        team=Statistic.of(team),
        best_member=Statistic.of(best),
        mean_member=Statistic.of(mean),
        over_best=Statistic.of(team - best),
        over_mean=Statistic.of(team - mean),
    )
