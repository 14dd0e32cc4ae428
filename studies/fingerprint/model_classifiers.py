"""The classifiers that need a model, scored beside the default one."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...agents.digest import digest
from ...agents.errors import InputError
from ...agents.sections import Section
from ...runtime.config import ModelSettings
from ...runtime.ray_session import keep_ray
from ...runtime.scheduler.steps import ComputeStep
from ...runtime.store.fingerprint import CONTENT, Fingerprint, Input
from ...runtime.store.format_1 import written_as
from ...runtime.store.run import Run
from ...runtime.store.shared_storage import check_kept, check_shared
from ...trainers.config import TrainSettings
from ..config import FingerprintSettings
from ..stats import Array
from . import validation
from .corpus import Corpus, Text
from .features import extract
from .readers import ReaderGuesses, read, self_recognition, unseen
from .results import ClassifierComparison, ClassifierScore, Scorecard, TrainedT5
from .scoring import scorecard
from .t5.folds import Fold
from .t5.train import t5_input, train_t5

NO_ANSWER = "no answer"


@dataclass(frozen=True)
class ModelClassifiers:
    out: str | Path
    """The run folder for the readers' replies and the trained models."""
    readers: Sequence[ModelSettings] = ()
    t5: bool = False
    silver: bool = False
    """Also train T5 on the labels of the first reader with the most examples."""
    settings: FingerprintSettings = FingerprintSettings()  # noqa: RUF009
    train: TrainSettings = TrainSettings()  # noqa: RUF009

    def compare(self, corpus: Corpus, held_out: Sequence[Text], seed: int) -> ClassifierComparison:
        if self.silver and not self.readers:
            raise InputError("--silver needs a --reader to make the labels.")
        check_kept(run := Run(self.out))
        with run.writing(), keep_ray():
            check_shared(run)
            rows = unseen(corpus, self.settings) if self.readers else np.arange(0)
            readings = [r for model in self.readers for r in read(corpus, model, self.settings, run)]
            found = [
                ClassifierScore(f"{each.reader}, {each.shots} examples", _card(corpus, rows, each.guess))
                for each in readings
            ]
            for name, labelled, labels in self._labels(corpus, rows, readings):
                found.append(self._t5(run, name, corpus, labelled, labels, held_out, seed))
        return ClassifierComparison([_default(corpus), *found], self_recognition(corpus, rows, readings))

    def _labels(
        self, corpus: Corpus, rows: Array, readings: Sequence[ReaderGuesses]
    ) -> Iterator[tuple[str, Array, Array]]:
        if self.t5:
            yield "t5", np.arange(len(corpus.texts)), corpus.author
        if self.silver:
            yield "t5-silver", rows, max(readings, key=lambda reading: reading.shots).guess

    def _t5(
        self,
        run: Run,
        name: str,
        corpus: Corpus,
        rows: Array,
        labels: Array,
        held_out: Sequence[Text],
        seed: int,
    ) -> ClassifierScore:
        """A model for each fold and one for all the texts, trained on `labels` and scored on the truth."""
        texts = [t5_input(text.problem.question, text.text) for text in (*corpus.texts, *held_out)]
        known = {int(r): int(a) for r, a in zip(rows, labels, strict=True) if a < len(corpus.authors)}
        splits = {
            f"fold-{fold + 1}": Fold(
                {row: label for row, label in known.items() if corpus.fold[row] != fold},
                rows[corpus.fold[rows] == fold].tolist(),
            )
            for fold in np.unique(corpus.fold[rows])
        } | {"all": Fold(known, list(range(len(corpus.texts), len(texts))))}
        if not all(split.labels for split in splits.values()):
            raise InputError("The reader labelled too few texts for T5 to learn from: choose a stronger one.")
        settings = self.settings.t5
        content = digest(
            texts, corpus.authors, {n: (list(s.labels.items()), s.test) for n, s in splits.items()}
        )
        fingerprint = Fingerprint(
            Section({"t5": settings.section(), "seed": seed}),
            {CONTENT: Input("the texts or their labels", content)},
            content_in_format_1=lambda: digest(
                texts, corpus.authors, {n: written_as("Split", s) for n, s in splits.items()}
            ),
        )
        train = partial(train_t5, texts, corpus.authors, splits, settings, self.train, seed=seed)
        (step := ComputeStep(run, f"fingerprint/{name}", fingerprint, train)).do()
        stage = step.decision.stage
        done = {part: stage.result[part] for part in splits}
        guess = np.zeros(len(texts), int)
        for part, split in splits.items():
            guess[split.test] = done[part]["guesses"]
        tested = validation.score_texts(corpus, held_out, guess[len(corpus.texts) :]) if held_out else None
        return ClassifierScore(
            name=name,
            card=_card(corpus, rows, guess[rows]),
            seconds=sum(part["seconds"] for part in done.values()),
            t5=TrainedT5(held_out=tested, model=f"{stage}/all/model"),
        )


def _default(corpus: Corpus) -> ClassifierScore:
    """Timed on the work that T5 is timed on: reading the texts, the folds, and one model for them all."""
    started = time.monotonic()
    again = replace(corpus, features=extract([text.text for text in corpus.texts]))
    guess = validation.guesses(again)
    validation.train(again)
    seconds = time.monotonic() - started
    return ClassifierScore("stylometric", _card(corpus, np.arange(len(guess)), guess), seconds)


def _card(corpus: Corpus, rows: Array, guess: Array) -> Scorecard:
    authors = [*corpus.authors, NO_ANSWER] if guess.max() == len(corpus.authors) else corpus.authors
    return scorecard(corpus.author[rows], guess, corpus.question[rows], authors)
