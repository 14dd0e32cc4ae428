"""The public tasks that load by name, and any other dataset on the Hugging Face hub."""

from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Any

from .errors import InputError
from .tables import Columns, Rows

PAPER_BBH = (
    "formal_fallacies",
    "logical_deduction_five_objects",
    "tracking_shuffled_objects_five_objects",
    "causal_judgement",
    "web_of_lies",
)


@dataclass(frozen=True)
class Dataset:
    path: str
    """Its name on the hub, or the URL of its JSON files with `{}` for the split."""
    subsets: tuple[str, ...] = ()
    test: str = "test"
    train: str | None = None
    """None if it has only one split, which is then divided as a file is."""


PUBLIC = {
    "gsm8k": Dataset("openai/gsm8k", ("main",), train="train"),
    "gsm_hard": Dataset("reasoning-machines/gsm-hard", test="train"),
    "math500": Dataset("HuggingFaceH4/MATH-500"),
    "mmlu": Dataset("cais/mmlu", ("all",)),
    "mmlu_pro": Dataset("TIGER-Lab/MMLU-Pro"),
    "arc_challenge": Dataset("allenai/ai2_arc", ("ARC-Challenge",), train="train"),
    "bbh": Dataset("lukaemon/bbh", PAPER_BBH),
    "realfp": Dataset(
        "https://raw.githubusercontent.com/allenai/fermi/40c82fc2a4a0bb2087acdebbf28204efaf38573d"
        "/data/realFP/{}_realfp.json",
        train="train",
    ),
    "cnn_dailymail": Dataset("abisee/cnn_dailymail", ("3.0.0",), train="train"),
}


@lru_cache(maxsize=64)
def _download(path: str, subset: str | None, split: str) -> Any:
    import datasets

    try:
        if "://" in path:
            return datasets.load_dataset("json", data_files=path.format(split), split="train")
        return datasets.load_dataset(path, subset, split=split)
    except Exception as error:  # The library and its HTTP client share no base class.
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot load {path.format(split)}: {reason:.300} With no network, give a local copy's path."
        ) from None


def hub_rows(path: str, subset: str | None, split: str, columns: Columns) -> Rows:
    """In one fixed random order, because many are sorted by subject and a limit takes the first."""
    dataset, rename = _download(path, subset, split), columns.namer()
    for index in Random(0).sample(range(len(dataset)), len(dataset)):
        yield f"row {index + 1}", rename(dataset[index])
