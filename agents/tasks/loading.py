"""Where problems come from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from heapq import merge, nsmallest
from itertools import chain, islice
from typing import Any, Literal

from ..checking import checker_of
from ..config import TaskSettings
from ..digest import digest
from ..errors import InputError
from ..problem import Problem
from . import arithmetic, format_1
from .layout import problem_columns
from .reader import ProblemReader, with_prompts
from .sources import tables_of
from .twins import TwinRule, key_of

Split = Literal["train", "test", "all"]
"""`train` and `test` never overlap. `all` is everything, or the training split of a task that has one."""


def load_problems(
    task: TaskSettings | Any, split: Split = "all", seed: int = 0, twins: TwinRule = "normalized"
) -> Iterator[Problem]:
    """A task's problems, streamed in the same order on every call. A higher limit only adds to them.

    In place of a task, it takes anything that `task.source` may be, such as a path or a DataFrame.
    """
    task = TaskSettings.model_validate(task)
    problems, checker = _unchecked(task, split, seed, twins), checker_of(task)
    return (p if p.checker else replace(p, checker=checker) for p in problems) if checker else problems


def _unchecked(task: TaskSettings, split: Split, seed: int, twins: TwinRule) -> Iterator[Problem]:
    if task.source == "arithmetic":
        part = "test" if split == "test" else "train"
        problems = islice(arithmetic.problems(task.shape, seed, part), task.limit or 1000)
        return (with_prompts(p, task) for p in problems) if task.system or task.template else problems
    if task.tasks:
        limited = [part.within(task).varied(limit=part.limit or task.limit) for part in task.tasks]
        streams = [_within(part.name, load_problems(part, split, seed, twins)) for part in limited]
        return islice(_interleave(streams, [part.weight for part in task.tasks]), task.limit)
    subsets = {name: _choose(each, task, split, twins) for name, each in _subsets(task, split).items()}
    streams = [_within(name, problems) if name else problems for name, problems in subsets.items()]
    return islice(_interleave(streams, [1] * len(streams)), task.limit)


def worked_examples(task: TaskSettings, persona: str, count: int) -> tuple[tuple[str, str], ...]:
    if task.source != "arithmetic":
        return ()
    return tuple(islice(arithmetic.worked_examples(task.shape, persona), count))


def _subsets(task: TaskSettings, split: Split) -> dict[str, Iterator[Problem]]:
    """The problems of each subset by name."""
    if task.reads_as_format_1:
        # A source that format 1 could not read has no debates to keep, and is read as it is today.
        with suppress(InputError):
            tables = tables_of(task, split == "test", format_1.columns(task))
            streams = {name: format_1.problems(table, task) for name, table in tables.items()}
            if all((firsts := {name: list(islice(each, 1)) for name, each in streams.items()}).values()):
                return {name: chain(firsts[name], each) for name, each in streams.items()}
    tables = tables_of(task, split == "test", problem_columns(task))
    reader = ProblemReader(task, list(tables.values()))
    return {name: reader.problems(table) for name, table in tables.items()}


def _choose(
    problems: Iterator[Problem], task: TaskSettings, split: Split, twins: TwinRule
) -> Iterator[Problem]:
    if split != "all" and not task.has_test_split:
        # By the question's hash, so that copies of a question fall on one side however the source changes.
        problems = (
            p for p in problems if (key_of(p, twins) % 1000 < task.holdout * 1000) == (split == "test")
        )
    if task.shuffle:
        return iter(nsmallest(task.limit or 10**18, problems, key=lambda problem: digest(problem.id)))
    return problems


def _within(name: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    """Problems whose ids cannot clash with those of another part."""
    return (replace(p, id=f"{name}/{p.id}", category=p.category or name) for p in problems)


def _interleave(streams: Sequence[Iterator[Problem]], weights: Sequence[float]) -> Iterator[Problem]:
    """Every prefix is in the weights' proportions, until a stream ends and the others go on."""
    if len(streams) == 1:
        return streams[0]

    def timed(problems: Iterator[Problem], weight: float) -> Iterator[tuple[float, Problem]]:
        return (((index + 0.5) / weight, problem) for index, problem in enumerate(problems))

    return (problem for _, problem in merge(*map(timed, streams, weights), key=lambda pair: pair[0]))
