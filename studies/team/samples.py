"""Graded replies as arrays, which is all that the statistics need of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..stats import Array, ratio

RIGHT, BLANK = 0, -1


@dataclass(frozen=True)
class Samples:
    """One entry for each reply, in any order."""

    models: tuple[str, ...]
    item: Array
    """The question, numbered from 0 with no gaps."""
    model: Array
    """An index into `models`."""
    answer: Array
    """`RIGHT`, `BLANK`, or a positive number shared by an item's equal wrong answers."""
    tokens: Array
    """In and out, or NaN where the table does not say."""
    log_error: Array | None = None
    """For estimates, log10 of the estimate over the gold answer. NaN where the answer is `BLANK`."""

    @cached_property
    def depth(self) -> Array:
        """How many replies each item has."""
        return np.bincount(self.item)

    @property
    def items(self) -> int:
        return len(self.depth)

    @property
    def usual_depth(self) -> int:
        """The most replies that at least half of the items have."""
        return int(np.sort(self.depth)[self.items // 2])

    @cached_property
    def seat(self) -> Array:
        """Each reply's place among its item's, from 0. Drawn by lot, so the first few are a fair sample."""
        order = np.lexsort((np.random.default_rng(0).random(len(self.item)), self.item))
        seat = np.empty_like(order)
        seat[order] = np.arange(len(order)) - (np.cumsum(self.depth) - self.depth)[self.item[order]]
        return seat

    def where(self, kept: Array) -> Self:
        """Some of the replies. Items keep their order, and those with none left drop out."""
        models, model = np.unique(self.model[kept], return_inverse=True)
        return replace(
            self,
            models=tuple(self.models[index] for index in models),
            item=np.unique(self.item[kept], return_inverse=True)[1],
            model=model,
            answer=self.answer[kept],
            tokens=self.tokens[kept],
            log_error=None if self.log_error is None else self.log_error[kept],
        )

    def tables(self, values: Array) -> Iterator[tuple[Array, Array]]:
        """Items with equally many replies, and their replies' values with a row for each item."""
        order, starts = np.lexsort((self.seat, self.item)), np.cumsum(self.depth) - self.depth
        for depth in np.unique(self.depth):
            items = np.flatnonzero(self.depth == depth)
            yield items, values[order[starts[items, None] + np.arange(depth)]]

    def for_each_item(self, values: Array, measure: Callable[[Array], Array]) -> Array:
        """Apply `measure` to each of the `tables`, and put the rows that it gives in the items' order."""
        items, rows = zip(*((items, measure(table)) for items, table in self.tables(values)), strict=True)
        return np.concatenate(rows)[np.argsort(np.concatenate(items))]

    def item_means(self, values: Array) -> Array:
        """Each item's mean over the values that are not NaN."""
        known = ~np.isnan(values)
        return ratio(np.bincount(self.item, np.where(known, values, 0)), np.bincount(self.item, known))

    def model_means(self, values: Array) -> Array:
        """`item_means` with a column for each model."""
        columns = [np.where(self.model == model, values, np.nan) for model in range(len(self.models))]
        return np.column_stack([self.item_means(column) for column in columns])

    def shuffles(self, table: Array) -> Iterator[Array]:
        """Random orders of a table's rows, for what has no closed form. A small study needs more of them."""
        random = np.random.default_rng(0)
        for _ in range(np.clip(1_000_000 // len(self.item), 2, 100)):
            yield random.permuted(table, axis=1)
