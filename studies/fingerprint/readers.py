"""Language models as classifiers: each is asked who wrote a text, with or without examples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np

from ...agents.config import TaskSettings
from ...agents.debate.prompts import quote
from ...agents.digest import digest
from ...agents.errors import InputError
from ...agents.problem import Problem
from ...runtime.config import AgentSettings, DebateSettings, ModelSettings, Sampling, WorkedExample
from ...runtime.scheduler.job import GenerationJob
from ...runtime.scheduler.steps import GenerationStep
from ...runtime.store.fingerprint import Fingerprint
from ...runtime.store.run import Run
from ...runtime.store.shards import Shards
from ...runtime.teams.building import make_team
from ..config import FingerprintSettings
from ..stats import Array, Statistic
from .corpus import Corpus
from .results import SelfRecognition
from .scoring import f1_draws

_STYLE = "You tell writers apart by their style. Give no reasons."
_SAMPLING = Sampling().with_defaults(temperature=0, max_tokens=24)


@dataclass(frozen=True)
class ReaderGuesses:
    reader: str
    shots: int
    guess: Array
    """For each text that was asked about, an index into the authors, or one past them for no answer."""


def examples_of(corpus: Corpus, count: int) -> list[int]:
    """The authors in turn, on as few questions as will do, because those questions cannot be scored."""
    order = np.lexsort((corpus.question, corpus.run))
    own = [order[corpus.author[order] == author] for author in range(len(corpus.authors))]
    return [int(rows[turn]) for turn in range(count) for rows in own if turn < len(rows)][:count]


def unseen(corpus: Corpus, settings: FingerprintSettings) -> Array:
    """The texts whose question is in no example."""
    shown = corpus.question[examples_of(corpus, max(settings.shots))]
    if not len(rows := np.flatnonzero(~np.isin(corpus.question, shown))):
        raise InputError("The readers' examples take every question: lower fingerprint.shots.")
    return rows


def read(
    corpus: Corpus, model: ModelSettings, settings: FingerprintSettings, run: Run
) -> list[ReaderGuesses]:
    """One reader's guesses at the `unseen` texts. Its replies are saved in `run` like any debate."""
    if len(corpus.authors) > len(ascii_uppercase):
        raise InputError(f"A reader chooses among {len(ascii_uppercase)} authors at most.")
    problems = [_problem(corpus, row, settings) for row in unseen(corpus, settings)]
    jobs = {shots: _job(corpus, model, shots, settings, problems, run) for shots in settings.shots}
    GenerationStep(f"fingerprint ({model.name})", list(jobs.values())).do()
    readings, letters = [], {letter: index for index, letter in enumerate(ascii_uppercase)}
    for shots, job in jobs.items():
        said = {record["id"]: record["answer"] for record in Shards(job.stage).records(["answer"])}
        guess = np.array([letters.get(said[problem.id] or "", len(letters)) for problem in problems])
        readings.append(ReaderGuesses(model.name, shots, guess.clip(max=len(corpus.authors))))
    return readings


def self_recognition(corpus: Corpus, rows: Array, readings: Sequence[ReaderGuesses]) -> list[SelfRecognition]:
    """For each reader that is also an author, against each that is not, at equal examples.

    `advantage` is its lead in F1 on its own texts, less its lead on the others.
    """
    found, count = [], len(corpus.authors)

    def f1(reading: ReaderGuesses) -> Array:
        return f1_draws(corpus.author[rows], reading.guess, corpus.question[rows], count + 1)[:, :count]

    for member in (each for each in readings if each.reader in corpus.authors):
        for outsider in readings:
            if outsider.shots == member.shots and outsider.reader not in corpus.authors:
                own, mine, theirs = corpus.authors.index(member.reader), f1(member), f1(outsider)
                advantage = (mine - theirs)[:, own] - np.delete(mine - theirs, own, axis=1).mean(axis=1)
                scores = map(Statistic.of, (mine[:, own], theirs[:, own], advantage))
                found.append(SelfRecognition(member.reader, outsider.reader, member.shots, *scores))
    return found


def _problem(corpus: Corpus, row: int, settings: FingerprintSettings) -> Problem:
    text = corpus.texts[row]
    shown = "\n".join(f"> {line}" for line in quote(text.text)[: settings.characters].splitlines())
    name = f"{digest(text.question, text.author, int(corpus.run[row])):x}"
    gold = ascii_uppercase[corpus.author[row]]
    return Problem(name, f"{shown}\n\nWho wrote this text?", gold, "choice", tuple(corpus.authors))


def _job(
    corpus: Corpus,
    model: ModelSettings,
    shots: int,
    settings: FingerprintSettings,
    problems: list[Problem],
    run: Run,
) -> GenerationJob:
    # Shuffled, or a reader would learn to go round the authors.
    rows = sorted(examples_of(corpus, shots), key=digest)
    worked = [_problem(corpus, row, settings) for row in rows]
    examples = tuple(WorkedExample(question=p.text, reply=f"The answer is {p.gold}.") for p in worked)
    reader = AgentSettings(persona="reader", style=_STYLE, examples=examples)
    alone = DebateSettings(agents=1, rounds=1, layout="classic", sampling=_SAMPLING)
    team = make_team(model, alone, TaskSettings(), {"agent_1": reader}, {})
    folder = re.sub(r"[^\w.-]+", "-", model.name).strip("-.")[-100:]
    return GenerationJob(
        model.name,
        team,
        lambda: problems,
        run,
        f"fingerprint/{folder}/{shots}-shot",
        Fingerprint(team.section()),
    )
