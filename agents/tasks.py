"""Where problems come from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from heapq import merge, nsmallest
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from . import arithmetic
from .errors import InputError, suggest
from .plugins import load_function
from .problem import Kind, Problem, digest
from .settings import OPERATIONAL, Settings
from .tables import Columns, Rows, read_table, table_format
from .task_formats import problem_columns, read_problems
from .task_hub import PAPER_BBH, PUBLIC, Dataset, hub_rows

Split = Literal["train", "test", "all"]
"""`train` and `test` never overlap. `all` is everything, or the training split of a task that has one."""

NAMED = ("arithmetic", "mixture", *PUBLIC)
_HUB = "hf:"
_FUNCTION = re.compile(r"[\w.]+:\w+")


class TaskSettings(Settings):
    source: str = Field(default="arithmetic", min_length=1)
    """A task's name, a problem file, a folder of them, `hf:owner/dataset`, or your own `module:function`."""
    limit: Annotated[int | None, OPERATIONAL] = Field(default=None, ge=1)
    """The most problems to take. The default is all of them, or 1,000 generated ones."""
    shuffle: Annotated[bool, OPERATIONAL] = False
    """Take a fixed random sample of a file, in place of its first rows."""
    label: Annotated[str | None, OPERATIONAL] = Field(default=None, pattern=r"^\w[\w.-]{0,99}$")
    """What results call this task. The default comes from its source."""
    shape: str = Field(default="##+##*##+##-##*##", pattern=arithmetic.SHAPE)
    """The difficulty of `arithmetic`: an expression with `#` for each digit."""
    holdout: float = Field(default=0.2, gt=0, lt=1)
    """The share that a run which trains keeps back for evaluation, where a task has no test split."""
    subsets: tuple[str, ...] = ()
    """The parts to take, evenly: BBH's tasks, a hub dataset's configurations, or a folder's files."""
    split: str | None = None
    """The split of an `hf:` dataset. The default is `train`."""
    columns: dict[Literal["question", "answer", "id", "kind", "options", "category"], str] = {}
    """The source's own names for Moot's columns, as in `{ question = "Frage" }`."""
    header: tuple[str, ...] = ()
    """The columns of a CSV file that has no header."""
    kind: Kind | None = None
    """The kind of every answer. The default is each row's `kind`, or else what its answer looks like."""
    metric: Annotated[Literal["judge", "rouge"] | None, OPERATIONAL] = None
    """How evaluation scores open answers. The default is `rouge` for summaries, and otherwise `judge`."""
    tasks: tuple["TaskSettings", ...] = ()
    """The parts of a `mixture`."""
    weight: float = Field(default=1, gt=0)
    """This task's relative share of a mixture."""

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, value: Any) -> Any:
        return {"source": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.source == "mixture") != bool(self.tasks):
            raise ValueError('source = "mixture" needs a list of tasks, and no other source takes one')
        if len({task.name for task in self.tasks}) < len(self.tasks):
            raise ValueError("two tasks of the mixture have one name, so give one of them a label")
        if self.split and not self.source.startswith(_HUB):
            raise ValueError(f"only an {_HUB} source takes a split")
        return self

    @property
    def dataset(self) -> Dataset | None:
        if self.source.startswith(_HUB) and "://" not in self.source:
            return Dataset(self.source.removeprefix(_HUB), test=self.split or "train")
        return PUBLIC.get(self.source)

    @property
    def is_file(self) -> bool:
        return not (self.source in NAMED or self.dataset or _FUNCTION.fullmatch(self.source))

    @property
    def has_test_split(self) -> bool:
        return self.source == "arithmetic" or bool(self.dataset and self.dataset.train)

    @property
    def name(self) -> str:
        return self.label or _stem(self.source.rpartition(":")[2])

    @property
    def parts(self) -> list["TaskSettings"]:
        """The tasks that are mixed, or else this one."""
        return [part for task in self.tasks for part in task.parts] or [self]

    def identity(self) -> dict[str, Any]:
        # A file may move or grow between runs. Each saved debate is checked against its problem instead.
        identity = super().identity() | ({"source": "a file"} if self.is_file else {})
        return {name: value for name, value in identity.items() if value and (name, value) != ("weight", 1)}


def load_problems(task: TaskSettings, split: Split = "all", seed: int = 0) -> Iterator[Problem]:
    """A task's problems, streamed in the same order on every call. A higher limit only adds to them."""
    if task.source == "arithmetic":
        part = "test" if split == "test" else "train"
        return islice(arithmetic.problems(task.shape, seed, part), task.limit or 1000)
    if task.tasks:
        limited = [part.model_copy(update={"limit": part.limit or task.limit}) for part in task.tasks]
        streams = [_within(part.name, load_problems(part, split, seed)) for part in limited]
        return islice(_interleave(streams, [part.weight for part in task.tasks]), task.limit)
    subsets = {name: _choose(problems, task, split) for name, problems in _subsets(task, split).items()}
    streams = [_within(name, problems) if name else problems for name, problems in subsets.items()]
    return islice(_interleave(streams, [1] * len(streams)), task.limit)


def worked_examples(task: TaskSettings, persona: str, count: int) -> tuple[tuple[str, str], ...]:
    if task.source != "arithmetic":
        return ()
    return tuple(islice(arithmetic.worked_examples(task.shape, persona), count))


def _stem(path: str) -> str:
    return Path(path.removesuffix(".gz")).stem


def _subsets(task: TaskSettings, split: Split) -> dict[str, Iterator[Problem]]:
    """The problems of each subset by name. A task that is all of a piece has one, with no name."""
    columns = problem_columns(task.columns, task.header)
    if dataset := task.dataset:
        part = dataset.train if dataset.train and split != "test" else dataset.test
        named = bool(task.subsets) or len(dataset.subsets) > 1
        tables = {
            name if name and named else "": (dataset.path, hub_rows(dataset.path, name, part, columns))
            for name in task.subsets or dataset.subsets or [None]
        }
    elif task.is_file:
        tables = {name: (path, read_table(path, columns)) for name, path in _files(task).items()}
    else:
        tables = {"": (task.source, _function_rows(task.source, columns))}
    return {name: read_problems(rows, source, columns, task.kind) for name, (source, rows) in tables.items()}


def _files(task: TaskSettings) -> dict[str, str]:
    path = Path(task.source)
    if "://" not in task.source and not path.exists():
        hub = f" For a hub dataset, write {_HUB}{path}." if len(path.parts) == 2 and not path.suffix else ""
        hint = "" if path.suffix else hub or f" {suggest(task.source, NAMED)}"
        raise InputError(f"'{task.source}' is neither a file nor a task.{hint}")
    if not path.is_dir():
        if task.subsets:
            raise InputError(f"{task.source} is one file, so it has no subsets.")
        return {"": task.source}
    files = {_stem(file.name): str(file) for file in sorted(path.iterdir()) if table_format(file.name)}
    if not files:
        raise InputError(f"The folder {path} holds no problem files.")
    names = task.subsets or (PAPER_BBH if files.keys() >= set(PAPER_BBH) else files)
    if missing := next((name for name in names if name not in files), None):
        raise InputError(f"{path} has no subset '{missing}'. {suggest(missing, files)}")
    return {name: files[name] for name in names}


def _function_rows(name: str, columns: Columns) -> Rows:
    rename = columns.namer()
    for number, item in enumerate(load_function(name)(), 1):
        if not isinstance(item, Problem | dict):
            raise InputError(f"{name} must yield dictionaries or Problems, not {item!r:.60}.")
        row = item if isinstance(item, dict) else asdict(item) | {"options": list(item.options)}
        yield f"item {number}", rename(row)


def _choose(problems: Iterator[Problem], task: TaskSettings, split: Split) -> Iterator[Problem]:
    if split != "all" and not task.has_test_split:
        # By the question's hash, so that copies of a question fall on one side however the source changes.
        problems = (p for p in problems if (p.key % 1000 < task.holdout * 1000) == (split == "test"))
    if task.shuffle:
        return iter(nsmallest(task.limit or 10**18, problems, key=lambda problem: digest(problem.id)))
    return problems


def _within(name: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    """Problems whose ids cannot clash with those of another part."""
    return (replace(p, id=f"{name}/{p.id}", category=p.category or name) for p in problems)


def _interleave(streams: Sequence[Iterator[Problem]], weights: Sequence[float]) -> Iterator[Problem]:
    """Every prefix is in the weights' proportions, until a stream ends and the others go on."""

    def timed(problems: Iterator[Problem], weight: float) -> Iterator[tuple[float, Problem]]:
        return (((index + 0.5) / weight, problem) for index, problem in enumerate(problems))

    return (problem for _, problem in merge(*map(timed, streams, weights), key=lambda pair: pair[0]))
