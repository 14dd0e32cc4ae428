"""Comparing runs, from their folders alone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TypedDict

from ...agents.errors import InputError
from ...agents.grading import gold_answer, same_answer
from ...agents.problem import Problem
from ...agents.wording import counted
from ...runtime.store.run import Run
from ..evaluation.marks import Attempt, Metric, is_prose
from .pairing import Pairing, pairings
from .results import Comparison, compared
from .stored import StoredMethod, StoredTask, stored_tasks


class RunComparison(TypedDict):
    runs: list[str]
    tasks: list[Comparison]
    left_out: list[str]
    """The runs that have none of the problems that the others share."""


def compare_runs(*folders: str | Path) -> RunComparison:
    """Runs side by side on the problems that they share. Gains are measured against the first."""
    runs = list(dict.fromkeys(map(Run, folders)))
    if len(runs) < 2:
        raise InputError("A comparison needs two or more different runs.")
    names = _names(runs)
    found = list(
        pairings([stored_tasks(run, name) for run, name in zip(runs, names, strict=True) if run.about])
    )
    if not found:
        raise InputError(
            f"{' and '.join(names)} share no problems, so they cannot be compared. Give each the same "
            "--problems, with `moot debate` or `moot eval`."
        )
    paired = {task.methods[0].run_name for pairing in found for task in pairing.keys}
    left_out = [name for name in names if name not in paired]
    return RunComparison(runs=names, tasks=list(map(_comparison, found)), left_out=left_out)


def _names(runs: Sequence[Run]) -> list[str]:
    """Each folder's name, with as much of its path as tells them apart."""
    paths = [run.url.split("/") for run in runs]
    endings = (["/".join(path[-depth:]) for path in paths] for depth in count(1))
    return next(names for names in endings if len(set(names)) == len(names))


def _comparison(pairing: Pairing) -> Comparison:
    methods = [method for task in pairing.keys for method in task.methods]
    failed = {
        method: list(_failed(method, task, pairing)) for task in pairing.keys for method in task.methods
    }
    versions: dict[str, list[Problem]] = defaultdict(list)
    for task, keys in pairing.keys.items():
        for id, key in keys.items():
            versions[key].append(task.problems[id])
    metric = _metric([problem for key in pairing.shared for problem in versions[key]], methods)
    unmarkable = {key for key, each in versions.items() if not all(_can_mark(p, metric) for p in each)}
    disputed = {key for key, each in versions.items() if _golds_differ(each)}
    has_marks = bool(pairing.shared - unmarkable - disputed)
    wanted = versions.keys() - unmarkable - disputed if has_marks else versions.keys()

    attempts: dict[str, list[Attempt]] = {}
    for task, keys in pairing.keys.items():
        for method in task.methods:
            held = (
                (keys[t.problem.id], Attempt.of(t, metric).costing(method.cost(t)))
                for t in method.traces()
                if keys.get(t.problem.id) in wanted
            )
            lost = ((key, Attempt.failed(versions[key][0], sample, metric)) for key, sample in failed[method])
            attempts[method.name] = [
                replace(each, problem=replace(each.problem, id=key), marks=each.marks if has_marks else {})
                for key, each in (*held, *lost)
                if key in wanted
            ]
    name = " and ".join(dict.fromkeys(task.name or "debates" for task in pairing.keys))
    found = compared(name, attempts, metric, methods[0].name)
    if not found["rows"]:
        raise InputError(f"No problem of {name} has been finished by all of {', '.join(attempts)}.")
    if not has_marks:
        found["warnings"] = [
            "No shared problem has the same gold answer in every run, so only costs are compared."
        ]
    else:
        found["warnings"] += _left_out(pairing.shared & unmarkable, pairing.shared & disputed)
    found["warnings"] += _doubts(methods, failed, metric)
    if (shared := found["rows"][0]["n"]) < len(wanted):
        found["warnings"].append(
            f"All are compared on the {shared:,} of {len(wanted):,} problems that each has."
        )
    return found


def _failed(method: StoredMethod, task: StoredTask, pairing: Pairing) -> Iterator[tuple[str, int]]:
    """The key and sample of each debate that failed for good.

    A failure is stored with its id alone, so its problem comes from a run whose ids mean the same.
    """
    own, known = pairing.keys[task], {}
    for other in pairing.keys.values() if method.failures else ():
        if (both := own.keys() & other.keys()) and all(own[id] == other[id] for id in both):
            known |= other
    return ((known[f["id"]], f["sample"]) for f in method.failures if f.get("lasting") and f["id"] in known)


def _metric(problems: Sequence[Problem], methods: Sequence[StoredMethod]) -> Metric:
    if not any(map(is_prose, problems)):
        return "accuracy"
    return "judge" if all(method.is_scored for method in methods) else "rouge"


def _can_mark(problem: Problem, metric: Metric) -> bool:
    return problem.gold is not None or bool(problem.checker) or (is_prose(problem) and metric == "judge")


def _golds_differ(versions: Sequence[Problem]) -> bool:
    """Options in another order have other letters, and prose has no one right answer."""
    first = versions[0]
    alike = (p for p in versions if p.text == first.text and p.kind != "open" and not p.checker)
    golds = [gold for problem in alike if (gold := gold_answer(problem)) is not None]
    return not all(same_answer(golds[0], gold, first) for gold in golds)


def _left_out(unmarkable: set[str], disputed: set[str]) -> Iterator[str]:
    if unmarkable:
        yield f"Left out: {counted(len(unmarkable), 'problem')} with no gold answer."
    if disputed:
        yield f"Left out: {counted(len(disputed), 'problem')} whose gold answer differs between the runs."


def _doubts(
    methods: Sequence[StoredMethod], failed: Mapping[StoredMethod, Sequence[object]], metric: Metric
) -> Iterator[str]:
    for method in methods:
        if uncounted := len(method.failures) - len(failed[method]):
            yield f"{method.name} has {counted(uncounted, 'failed debate')} that these figures leave out."
        elif method.stage.result is None:
            yield f"{method.name} is unfinished, and the debates that end first tend to be the easier ones."
    judges = [method.stage.record["judges"] for method in methods if metric == "judge"]
    if any(each != judges[0] for each in judges):
        yield "The runs were scored by different judges, so a gain may be the judge's."
    checkers = {frozenset(p.checker for p in method.problems.values()) for method in methods}
    if len(checkers) > 1:
        yield "The runs were marked by different checkers, so a gain may be the checker's."
