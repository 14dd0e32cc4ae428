"""Fine-tuning T5 to name the author of a text: several models in one Ray Train job."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from ....agents.errors import InputError
from ....runtime.store.folder import Folder
from ....trainers.config import TrainSettings
from ....trainers.distributed.job import TrainingJob
from ....trainers.distributed.launch import require_even_split, run_job
from ...config import T5Settings
from .folds import GUESSES, Fold, FoldGuesses

_QUESTION_CHARACTERS = 400


def t5_input(question: str, reply: str) -> str:
    """A long question is cut, so that the reply is not."""
    return f"classify: [STMT] {question[:_QUESTION_CHARACTERS]} [RESP] {reply.strip()}"


def train_t5(
    texts: Sequence[str],
    authors: Sequence[str],
    splits: Mapping[str, Fold],
    settings: T5Settings,
    train: TrainSettings,
    stage: Folder,
    seed: int,
) -> dict[str, FoldGuesses]:
    """Save each split's model in `stage / NAME / "model"`, and return its `guesses` and `seconds`.

    A split that an earlier call finished is not trained again. Call it inside a Ray session.
    """
    if len(authors) > len(ascii_uppercase):
        raise InputError(f"T5 tells {len(ascii_uppercase)} authors apart at most, not {len(authors)}.")
    require_even_split(settings.batch_size, "fingerprint.t5.batch_size", train)
    if left := {name: split for name, split in splits.items() if not stage.exists(f"{name}/{GUESSES}")}:
        for name, split in left.items():
            stage.write_json(f"{name}/split.json", {"train": len(split.labels), "test": len(split.test)})
        job = TrainingJob("t5", settings.base, stage, train, settings.batch_size, seed, seq2seq=True)
        run_job(job, _loop, (settings, texts, authors, left), lambda row: f"loss {row['loss']:.3f}")
    return {name: stage.read_json(f"{name}/{GUESSES}") for name in splits}


def _loop(*arguments: Any) -> None:
    from .loop import fit

    fit(*arguments)
