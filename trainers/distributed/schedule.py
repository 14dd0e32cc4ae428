"""The order of the data and the learning rate. Both follow from the step, so a resume cannot lose them."""

import random


def training_order(size: int, length: int, seed: int) -> list[int]:
    """`length` indices into `size` items: one shuffled pass after another."""
    rng, order = random.Random(seed), []
    while len(order) < length:
        order += rng.sample(range(size), size)
    return order[:length]


def warm_up_and_decay(step: int, steps: int) -> float:
    """SFT's learning rate as a share of its peak. It is never 0, since a short run has no step to spare."""
    warm_up = max(1, round(0.05 * steps))
    return min((step + 1) / warm_up, (steps - step) / (steps - warm_up + 1))
