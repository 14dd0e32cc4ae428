"""Which problems an evaluation asks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from heapq import heappop, heappush, nsmallest
from pathlib import Path

from ...agents.config import TaskSettings
from ...agents.digest import digest
from ...agents.errors import InputError
from ...agents.problem import Problem
from ...agents.tasks.drafts import SUMMARISE
from ...agents.tasks.summary import describe_problems
from ...agents.tasks.twins import twin_key
from .marks import Metric, is_prose


@dataclass(frozen=True)
class EvalTask:
    """One task's evaluation problems."""

    name: str
    settings: TaskSettings
    problems: Sequence[Problem]
    metric: Metric
    available: int
    """How many problems these were drawn from."""
    trained_on: int
    """How many were passed over because a model was trained on them."""
    no_gold: int
    """How many were passed over because nothing can mark them."""
    is_own: bool = False
    """Whether it is the recipe's `[task]`, or a part of it."""
    pool: Callable[[], Iterable[Problem]] | None = None
    """Reads again all that was offered to a random sample, if these are one."""

    def description(self) -> str:
        """How its rows were read, in a line."""
        return describe_problems(self.settings, self.pool() if self.pool else self.problems)

    def lacks_gold(self) -> InputError:
        return InputError(
            f"{self.name} has no answer for {self.problems[0].question!r:.80}, nor for any other problem "
            "to evaluate on: give some, name a task.checker, or set task.kind to open for a judge."
        )


def choose_unseen(
    task: TaskSettings, candidates: Iterable[Problem], limit: int, trained_on: Set[int], seed: int | None
) -> EvalTask:
    """`limit` problems whose keys, by either rule for twins, are not in `trained_on`.

    They are a random sample, or with no `seed` the first. Those that nothing can mark are taken only if
    there are no others.
    """
    marked, unmarked, skipped = _Sample(task, limit, seed), _Sample(task, limit, seed), 0
    for problem in candidates:
        if trained_on and not trained_on.isdisjoint((problem.key, twin_key(problem))):
            skipped += 1
        else:
            judged = problem.kind == "open" and task.metric != "rouge"
            (marked if problem.gold is not None or problem.checker or judged else unmarked).offer(problem)
        if seed is None and marked.offered == limit:
            break
    if marked.offered:
        problems = marked.problems()
        metric = _metric(task, problems)
        return EvalTask(task.name, task, problems, metric, marked.offered, skipped, unmarked.offered)
    if not unmarked.offered:
        reason = f"the model was trained on all {skipped:,}" if skipped else "raise task.holdout"
        raise InputError(f"{task.name} has no problems to evaluate on: {reason}.")
    if any(map(is_prose, problems := unmarked.problems())):
        raise InputError(f"{task.name} has no gold answers for ROUGE: give some, or remove task.metric.")
    return EvalTask(task.name, task, problems, "agreement", unmarked.offered, skipped, 0)


def _metric(task: TaskSettings, problems: Iterable[Problem]) -> Metric:
    if not (prose := list(filter(is_prose, problems))):
        return "accuracy"
    summaries = all(problem.gold and problem.question.startswith(SUMMARISE) for problem in prose)
    return task.metric or ("rouge" if summaries else "judge")


class _Sample:
    """Each problem draws a lot and the lowest are kept, so a higher limit only adds to the sample."""

    def __init__(self, task: TaskSettings, limit: int, seed: int | None) -> None:
        self.offered, self._limit = 0, limit
        self._salt = None if seed is None else () if task.shuffle else (seed,)
        self._by_part = seed is not None and _has_parts(task)
        self._weights = {part.name: part.weight for part in task.tasks}
        self._kept: dict[str, list[tuple[int, int, Problem]]] = defaultdict(list)

    def offer(self, problem: Problem) -> None:
        self.offered += 1
        lot = 0 if self._salt is None else digest(*self._salt, problem.id)
        kept = self._kept[problem.id.partition("/")[0] if self._by_part else ""]
        heappush(kept, (-lot, -self.offered, problem))
        if len(kept) > self._limit:
            heappop(kept)

    def problems(self) -> list[Problem]:
        """A task's subsets take turns, and a mixture's parts do so in proportion to their weights."""
        places = (
            ((rank + 0.5) / self._weights.get(part, 1), problem)
            for part, kept in self._kept.items()
            for rank, (*_, problem) in enumerate(sorted(kept, reverse=True))
        )
        return [problem for _, problem in nsmallest(self._limit, places, key=lambda pair: pair[0])]


def _has_parts(task: TaskSettings) -> bool:
    """Whether its problems' ids begin with the name of a subset, a file or a mixed task."""
    if dataset := task.dataset:
        return bool(task.subsets) or len(dataset.subsets) > 1
    return bool(task.tasks) or ("://" not in task.source and Path(task.source).is_dir())
