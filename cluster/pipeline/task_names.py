"""Naming evaluation tasks, so that two of one name do not share a folder."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from ...agents.urls import without_secrets
from ...runtime.store.fingerprint import changes
from ...runtime.store.folder import Folder
from ...runtime.store.shards import Shards
from ...runtime.store.shared_storage import is_in_job_folder
from ...runtime.store.stage import StageFolder
from ...studies.evaluation.tasks import EvalTask


def distinctly_named(tasks: Sequence[EvalTask], results: Folder | None = None) -> list[EvalTask]:
    """A name that is taken, here or by another task in the folder of earlier `results`, gets a number."""
    named: dict[str, EvalTask] = {}
    for task in tasks:
        numbered = re.compile(rf"{re.escape(task.name)}_\d+").fullmatch
        new = (f"{task.name}_{number}" for number in count(max(2, len(named) + 1)))
        names = chain([task.name], filter(numbered, results.names() if results else ()), new)
        free = (name for name in names if name not in named)
        name = next(name for name in free if not (results and _holds_another(results / name, task)))
        named[name] = replace(task, name=name)
    return list(named.values())


def _holds_another(folder: Folder, task: EvalTask) -> bool:
    methods = (StageFolder(f"{folder}/{name}") for name in folder.names())
    if not (stage := next((each for each in methods if each.begun and each.holds_paid_work), None)):
        return False
    record, now = stage.record, task.settings.section()
    now.unused |= now.keys() - {"source", "shape", "subsets", "split", "tasks"}
    if any(changes(record["task"], now)):
        return True
    source = record.get("source")
    if not task.settings.is_file or source == without_secrets(task.settings.source):
        return False
    if source and ("://" in source or (Path(source).exists() and not is_in_job_folder(source))):
        return True
    # The file that it came from is gone or not known, so this may be that file in a new place.
    questions = {problem.question for problem in task.problems}
    return not any(each["question"] in questions for each in Shards(stage).records(["question"]))
