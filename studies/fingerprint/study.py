"""The attribution study, from a source of replies to its findings."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ...agents.digest import digest
from ...agents.errors import InputError, suggest
from ...agents.tasks.columns import Row
from ...agents.tasks.tables import table_format
from ..json_form import returning_json
from ..replies import ReplyRow, load_replies, read_replies
from . import validation
from .classifier import Classifier
from .corpus import LIMIT, By, Corpus, Text, at_most, load_texts
from .open_world import UNKNOWN, open_world, pooled
from .phrases import give_aways
from .results import FingerprintStudy
from .scoring import scorecard

if TYPE_CHECKING:
    from .model_classifiers import ModelClassifiers


def fingerprint_study(
    source: str | Path,
    by: By = "model",
    *,
    unknown: Collection[str] = (),
    held_out: str | Path | float | None = None,
    save: str | Path | None = None,
    limit: int = LIMIT,
    seed: int = 0,
    models: "ModelClassifiers | None" = None,
    embedder: str | None = None,
) -> FingerprintStudy:
    """`held_out` is a further source, or the share of this one's questions to keep back.

    `models` adds T5 and language models as classifiers, and `embedder` the distance between folds.
    """
    if save and (Path(save).is_dir() or not Path(save).parent.is_dir()):
        raise InputError(f"Cannot save to {save}: name a file in a folder that exists.")
    texts = load_texts(str(source), by)
    training, kept_back = _split(texts, held_out, by, seed)
    everyone = Corpus.of(at_most(training, limit), seed)
    if stranger := next((name for name in unknown if name not in everyone.authors), None):
        raise InputError(f"--unknown: no text is by '{stranger}'. {suggest(stranger, everyone.authors)}")
    corpus = pooled(everyone, set(unknown))
    if len(corpus.authors) < 2:
        raise InputError("--unknown names every author: leave at least one known.")
    if unknown:
        kept_back = [t if t.author in corpus.authors else replace(t, author=UNKNOWN) for t in kept_back]
    classifier = validation.train(corpus)
    tested = None if held_out is None else validation.held_out(corpus, classifier, kept_back)
    if save:
        classifier.save(save)
    card = scorecard(corpus.author, validation.guesses(corpus), corpus.question, corpus.authors)
    chance, curve = 1 / len(corpus.authors), validation.learning_curve(corpus, card.macro_f1)
    found = FingerprintStudy(
        by=by,
        texts=len(corpus.texts),
        over_limit=len(training) - len(corpus.texts),
        questions=int(corpus.question.max() + 1),
        chance=chance,
        card=card,
        shuffled=validation.shuffled(corpus, seed),
        run_disjoint=validation.run_disjoint(corpus),
        held_out=tested,
        open_world=open_world(everyone, set(unknown)),
        learning_curve=curve,
        knee=validation.knee(curve, chance),
        phrases=give_aways(corpus),
    )
    if embedder:
        from .distance import embed, fold_distances

        vectors = embed([text.text for text in corpus.texts], embedder)
        found = replace(found, distance=fold_distances(corpus, vectors))
    if models:
        fresh = validation.untrained(corpus, kept_back) if tested else []
        found = replace(found, comparison=models.compare(corpus, fresh, seed))
    return found


study_fingerprints = returning_json(fingerprint_study)


def _split(
    texts: Sequence[Text], held_out: str | Path | float | None, by: By, seed: int
) -> tuple[Sequence[Text], Sequence[Text]]:
    if held_out is None:
        return texts, []
    if isinstance(held_out, str | Path):
        return texts, load_texts(str(held_out), by)
    if not 0 < held_out < 1:
        raise InputError(f"--held-out takes a file, a run, or a share between 0 and 1, not {held_out:g}.")
    questions = sorted({text.question for text in texts}, key=lambda q: digest(seed, "held out", q))
    back = set(questions[: max(1, round(held_out * len(questions)))])
    return [t for t in texts if t.question not in back], [t for t in texts if t.question in back]


def attribute_replies(source: str | Path, classifier: str | Path) -> Iterator[Row]:
    """Each reply with `attributed` added, which is None for an empty one. A table needs only `reply`.

    `classifier` is a saved stylometric one, or T5's model folder.
    """
    attribute = _attribution(str(classifier))
    if table_format(str(source)):
        rows = read_replies(str(source))
    else:
        rows = (
            ({"id": r.problem.id, "agent": r.agent, "model": r.model, "reply": r.reply}, r)
            for r in load_replies(source)
        )
    while batch := list(islice(rows, 1000)):
        for (row, reply), author in zip(batch, attribute([reply for _, reply in batch]), strict=True):
            yield row | {"attributed": author if reply.reply.strip() else None}


def _attribution(saved: str) -> Callable[[Sequence[ReplyRow]], list[str]]:
    if "://" not in saved and not Path(saved).is_dir():
        style = Classifier.load(saved)
        return lambda replies: style.attribute([each.reply for each in replies])
    from .t5.classifier import T5Classifier
    from .t5.train import t5_input

    t5 = T5Classifier(saved)
    return lambda replies: [
        t5.authors[guess] for guess in t5.guesses([t5_input(r.problem.question, r.reply) for r in replies])
    ]
