"""The attribution study, from a source of replies to its findings."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ...agents.errors import InputError, suggest
from ...agents.problem import digest
from ...agents.tables import Row, table_format
from ..replies import load_replies, read_replies
from ..team.intervals import Findings
from . import validation
from .classifier import Classifier
from .corpus import LIMIT, By, Corpus, Text, at_most, load_texts
from .open_world import UNKNOWN, open_world, pooled
from .phrases import give_aways
from .scoring import scorecard


def study_fingerprints(
    source: str | Path,
    by: By = "model",
    *,
    unknown: Collection[str] = (),
    held_out: str | Path | float | None = None,
    save: str | Path | None = None,
    limit: int = LIMIT,
    seed: int = 0,
) -> Findings:
    """`held_out` is a further source, or the share of this one's questions to keep back."""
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
    chance, curve = 1 / len(corpus.authors), validation.learning_curve(corpus, card)
    return {
        "by": by,
        "texts": len(corpus.texts),
        "over_limit": len(training) - len(corpus.texts),
        "questions": int(corpus.question.max() + 1),
        "chance": chance,
        **card,
        "shuffled": validation.shuffled(corpus, seed),
        "run_disjoint": validation.run_disjoint(corpus),
        "held_out": tested,
        "open_world": open_world(everyone, set(unknown)),
        "learning_curve": curve,
        "knee": validation.knee(curve, chance),
        "phrases": give_aways(corpus),
    }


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


def attribute_replies(source: str | Path, classifier: Classifier) -> Iterator[Row]:
    """Each reply with `attributed` added, which is None for an empty one. A table needs only `reply`."""
    if table_format(str(source)):
        rows = ((row, reply.reply) for row, reply in read_replies(str(source)))
    else:
        rows = (
            ({"id": r.problem.id, "agent": r.agent, "model": r.model, "reply": r.reply}, r.reply)
            for r in load_replies(source)
        )
    while batch := list(islice(rows, 1000)):
        authors = classifier.attribute([text for _, text in batch])
        for (row, text), author in zip(batch, authors, strict=True):
            yield row | {"attributed": author if text.strip() else None}
