"""The public tasks that load by name, and any other dataset on the Hugging Face hub."""

from functools import lru_cache
from random import Random
from typing import Any

from ..errors import InputError, first_line
from .tables import Columns, Rows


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


def hub_rows(path: str, subset: str | None, split: str, columns: Columns) -> Rows:
    """In one fixed random order, because many are sorted by subject and a limit takes the first."""
    dataset, rename = _download(path, subset, split), columns.namer()
    for index in Random(0).sample(range(len(dataset)), len(dataset)):
        yield f"row {index + 1}", rename(dataset[index])
