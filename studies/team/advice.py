"""The cheapest team that comes close to the best."""

import numpy as np

from ..stats import Array, Statistic
from .results import Advice, PredictedSize


def advise(accuracy: Array, sizes: Array, reply_tokens: float | None, margin: float, verdict: str) -> Advice:
    """`accuracy` is draws of the predicted accuracy at each size, and `margin` is a share, not points."""
    choices = (accuracy >= accuracy.max(axis=1, keepdims=True) - margin - 1e-9).argmax(axis=1)
    chosen, best = choices[0], accuracy[0].argmax()
    low, high = np.quantile(sizes[choices], [0.025, 0.975], method="nearest").tolist()
    return Advice(
        margin=margin,
        n=int(sizes[chosen]),
        n_interval=(low, high),
        best_n=int(sizes[best]),
        gain=Statistic.of(accuracy[:, chosen] - accuracy[:, 0]),
        shortfall=Statistic.of(accuracy[:, best] - accuracy[:, chosen]),
        sizes=[
            PredictedSize(n, predicted, None if reply_tokens is None else reply_tokens * n)
            for n, predicted in zip(sizes.tolist(), Statistic.by_column(accuracy), strict=True)
        ],
        recipe=f'[debate]\nagents = {sizes[chosen]}\nrounds = 1\nverdict = "{verdict}"\n',
    )
