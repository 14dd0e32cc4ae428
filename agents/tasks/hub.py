"""The public tasks that load by name, and any other dataset on the Hugging Face hub."""

from functools import lru_cache
from random import Random
from typing import Any

from ..errors import InputError, first_line
from .columns import Rows, Table, class_names

_BATCH = 256


@lru_cache(maxsize=64)
def _download(path: str, subset: str | None, split: str) -> Any:
    import datasets

    try:
        if "://" in path:
            return datasets.load_dataset("json", data_files=path.format(split), split="train")
        return datasets.load_dataset(path, subset, split=split)
    except Exception as error:  # The library and its HTTP client share no base class.
        raise InputError(
            f"Cannot load {path.format(split)}: {first_line(error):.300}. "
            "With no network, give a local copy's path."
        ) from None


def hub_rows(subset: str | None, split: str, table: Table) -> Rows:
    """In one fixed random order, because many are sorted by subject and a limit takes the first."""
    dataset = _download(table.name, subset, split)
    order, stored = Random(0).sample(range(len(dataset)), len(dataset)), _as_stored(dataset, table)
    for start in range(0, len(order), _BATCH):
        indexes = order[start : start + _BATCH]
        for index, row in zip(indexes, stored[indexes].to_pylist(), strict=True):
            yield f"row {index + 1}", row


def dataset_rows(dataset: Any, table: Table) -> Rows:
    """Those of a `datasets.Dataset` or `IterableDataset`, in its own order."""
    rows = (row for batch in _as_stored(dataset, table).iter(_BATCH) for row in batch.to_pylist())
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _as_stored(dataset: Any, table: Table) -> Any:
    """As Arrow has it, so that no image or sound is decoded."""
    table.class_names = class_names(dataset.features.to_dict() if dataset.features else {})
    return dataset.with_format("arrow")
