"""The cheapest team that comes close to the best."""

import numpy as np

from ..stats import Array, Findings, by_size, figures


def advise(
    accuracy: Array, sizes: Array, reply_tokens: float | None, margin: float, verdict: str
) -> Findings:
    """`accuracy` is draws of the predicted accuracy at each size, and `margin` is a share, not points."""
    choices = (accuracy >= accuracy.max(axis=1, keepdims=True) - margin - 1e-9).argmax(axis=1)
    chosen, best = choices[0], accuracy[0].argmax()
    rows = by_size(sizes, accuracy=accuracy)
    return {
        "margin": margin,
        "n": int(sizes[chosen]),
        "n_interval": np.quantile(sizes[choices], [0.025, 0.975], method="nearest").tolist(),
        "best_n": int(sizes[best]),
        **figures(
            gain=accuracy[:, chosen] - accuracy[:, 0], shortfall=accuracy[:, best] - accuracy[:, chosen]
        ),
        "sizes": [row | {"tokens": reply_tokens and reply_tokens * row["n"]} for row in rows],
        "recipe": f'[debate]\nagents = {sizes[chosen]}\nrounds = 1\nverdict = "{verdict}"\n',
    }
