"""Texts with known authors, from a reply table or a run folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

import numpy as np

from ...agents.digest import digest
from ...agents.errors import InputError
from ...agents.problem import Problem
from ...agents.tasks import cells
from ...agents.tasks.columns import Row
from ...agents.tasks.tables import table_format
from ..replies import ReplyRow, load_replies, read_replies
from ..stats import Array
from .features import Features, extract

By = Literal["model", "persona"]
FOLDS = 5
LIMIT = 10_000
"""The most texts that a study takes unless told otherwise."""
AnyText = TypeVar("AnyText", bound="Text")


@dataclass(frozen=True, slots=True)
class Text:
    problem: Problem
    author: str
    text: str

    @property
    def question(self) -> int:
        """Goes by wording where there is any, so that a question under two ids is still one question."""
        return self.problem.key if self.problem.question else digest(self.problem.id)


def load_texts(source: str, by: By = "model") -> list[Text]:
    authored = _personas(source) if by == "persona" else ((r.model, r) for r in load_replies(source))
    return [Text(row.problem, author, row.reply) for author, row in authored if row.reply.strip()]


def author_of(row: Row, reply: ReplyRow, by: By) -> str:
    if not (author := cells.text(row[by], by)):
        raise InputError(f"A reply to '{reply.problem.id}' has an empty {by}.")
    return author


def _personas(source: str) -> Iterator[tuple[str, ReplyRow]]:
    if table_format(source):
        for row, reply in read_replies(source, required=("id", "persona", "reply")):
            yield author_of(row, reply, "persona"), reply
        return
    from ...runtime.store.exports import debates_of

    turns = (turn for record in debates_of(source).light_records() for turn in record["turns"])
    personas = {turn["agent"]: turn["persona"] for turn in turns if turn["persona"]}
    yield from ((personas[reply.agent], reply) for reply in load_replies(source))


def at_most(texts: Sequence[AnyText], limit: int) -> list[AnyText]:
    """Whole questions, drawn at random, until they hold `limit` texts."""
    questions = [text.question for text in texts]
    kept, total = set(), 0
    for question, count in sorted(Counter(questions).items()):
        if total < limit:
            kept.add(question)
            total += count
    return [text for text, question in zip(texts, questions, strict=True) if question in kept]


@dataclass(frozen=True)
class Corpus:
    """Texts as arrays, with an entry for each text."""

    texts: Sequence[Text]
    features: Features
    authors: list[str]
    author: Array
    """An index into `authors`."""
    question: Array
    """From 0, in a random order."""
    run: Array
    """How many texts of this author on this question came before."""
    fold: Array
    """A question's texts share a fold, and every fold has its share of each category."""

    @classmethod
    def of(cls, texts: Sequence[Text], seed: int = 0) -> Self:
        authors = sorted({text.author for text in texts})
        if len(authors) < 2:
            found = f"every text is by '{authors[0]}'" if authors else "there is no text"
            raise InputError(f"Attribution needs two authors or more, and {found}. See --by.")
        author = np.searchsorted(authors, [text.author for text in texts])
        _, first, question = np.unique(
            [digest(seed, text.question) for text in texts], return_index=True, return_inverse=True
        )
        for index, name in enumerate(authors):
            if (count := len(set(question[author == index]))) < FOLDS:
                raise InputError(f"'{name}' replied to {count} questions, and {FOLDS} folds need {FOLDS}.")
        by_category = np.argsort([texts[row].problem.category or "" for row in first], kind="stable")
        fold = (np.argsort(by_category) % FOLDS)[question]
        seen, run = Counter[tuple[int, int]](), []
        for pair in zip(question, author, strict=True):
            run.append(seen[pair])
            seen[pair] += 1
        features = extract([text.text for text in texts]).repeated()
        return cls(texts, features, authors, author, question, np.array(run), fold)
