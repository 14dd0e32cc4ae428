"""Finding the same problem in several runs by what it asks, since its id depends on its file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...agents.problem import Problem
from ...agents.tasks.twins import twin_key
from .stored import StoredTask

KeysById = dict[str, str]
"""For the id of each problem of one task, a key that is the same in every run."""


@dataclass(frozen=True)
class Pairing:
    """One task from each of several runs, with the keys of the problems that they all have."""

    keys: Mapping[StoredTask, KeysById]
    shared: set[str]


def pairings(runs: Sequence[Sequence[StoredTask]]) -> Iterator[Pairing]:
    """Each task goes with the task of each later run that shares the most problems, and is of its sort."""
    keys = _keys([task for tasks in runs for task in tasks])
    unpaired = {task: set(each.values()) for task, each in keys.items()}
    for same_sort in (True, False):
        for index, first in ((index, task) for index, tasks in enumerate(runs) for task in tasks):
            if first not in unpaired:
                continue
            group, shared = [first], unpaired[first]
            for later in runs[index + 1 :]:
                overlaps = {task: len(shared & unpaired[task]) for task in later if task in unpaired}
                ranks = {t: (bool(t.name) == bool(first.name), n) for t, n in overlaps.items() if n}
                if ranks:
                    group.append(max(ranks, key=ranks.__getitem__))
                    shared = shared & unpaired[group[-1]]
            if any(not same_sort or bool(task.name) == bool(first.name) for task in group[1:]):
                yield Pairing({task: keys[task] for task in group}, shared)
                unpaired = {task: each for task, each in unpaired.items() if task not in group}


def _keys(tasks: Sequence[StoredTask]) -> dict[StoredTask, KeysById]:
    """A system prompt may be what is being compared, so it counts only where it tells two problems apart."""
    both = {task: {id: _both_keys(problem) for id, problem in task.problems.items()} for task in tasks}
    needs_system = set()
    for pairs in both.values():
        whole_of: dict[int, set[int]] = defaultdict(set)
        for bare, whole in pairs.values():
            whole_of[bare].add(whole)
        needs_system |= {bare for bare, wholes in whole_of.items() if len(wholes) > 1}
    return {
        task: {id: str(whole if bare in needs_system else bare) for id, (bare, whole) in pairs.items()}
        for task, pairs in both.items()
    }


def _both_keys(problem: Problem) -> tuple[int, int]:
    history = tuple(message for message in problem.history if message["role"] != "system")
    whole = twin_key(problem)
    return whole if history == problem.history else twin_key(replace(problem, history=history)), whole
