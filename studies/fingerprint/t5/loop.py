"""T5 on a worker: each split's model learns to answer with its author's letter."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import torch.distributed as dist
from datasets import Dataset
from transformers import DataCollatorForSeq2Seq, Trainer, TrainingArguments

from ....trainers.config import Lora
from ....trainers.distributed.schedule import training_order, warm_up_and_decay
from ....trainers.distributed.worker import TrainingLoop, Worker
from ...config import T5Settings
from .classifier import T5Classifier, letter_ids
from .folds import GUESSES, Fold


def fit(
    worker: Worker,
    settings: T5Settings,
    texts: Sequence[str],
    authors: Sequence[str],
    splits: Mapping[str, Fold],
) -> None:
    lora = Lora(rank=settings.rank, alpha=2 * settings.rank or 1, dropout=0)
    for name, split in splits.items():
        part, started = worker.for_part(name), time.monotonic()
        if part.job.stage.exists(GUESSES):  # Finished before a restart.
            continue
        _train(part, settings, lora, [(texts[index], author) for index, author in split.labels.items()])
        part.save_model(lora, moot_authors=list(authors), moot_max_tokens=settings.max_tokens)
        if part.rank == 0:
            guesses = T5Classifier(f"{part.job.stage}/model").guesses([texts[i] for i in split.test])
            part.job.stage.write_json(GUESSES, {"guesses": guesses, "seconds": time.monotonic() - started})
            (part.job.stage / "checkpoints").remove()
        dist.barrier()


def _train(worker: Worker, settings: T5Settings, lora: Lora, labelled: list[tuple[str, int]]) -> None:
    student = worker.load(lora)
    tokenizer = student.tokenizer
    letters = letter_ids(tokenizer)
    rows = [
        {
            **tokenizer(text, truncation=True, max_length=settings.max_tokens),
            "labels": [letters[author], tokenizer.eos_token_id],
        }
        for text, author in labelled
    ]
    steps = math.ceil(len(rows) * settings.epochs / settings.batch_size)
    order = training_order(len(rows), steps * settings.batch_size, worker.job.seed)

    def make_trainer(shared: dict[str, Any]) -> Trainer:
        return Trainer(
            student.model,
            TrainingArguments(**shared, train_sampling_strategy="sequential"),
            DataCollatorForSeq2Seq(tokenizer),
            Dataset.from_list(rows).select(order[worker.start * settings.batch_size :]),
        )

    def before_step(trainer: Any, step: int) -> None:
        for group in trainer.optimizer.param_groups:
            group["lr"] = settings.learning_rate * warm_up_and_decay(step, steps)

    worker.train(
        student, TrainingLoop(steps, make_trainer, before_step, lambda logs, _: {"loss": logs["loss"]})
    )
