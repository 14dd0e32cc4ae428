"""The settings that say how a debate goes, and where its problems come from."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from .debate.personas import PAPER, PROSE
from .plugins import FUNCTION_NAME
from .problem import Kind
from .sections import OPERATIONAL, EarlierDefault, MaybeFunction, Section, Settings
from .tasks import arithmetic
from .tasks.decimals import DecimalMark
from .tasks.given import GIVEN, GivenRows, as_source
from .tasks.public import PUBLIC, Dataset
from .tasks.templates import placeholders
from .urls import without_secrets

Channel = Literal["names", "models", "order", "mentions"]
OpenVerdict = Literal["judge", "synthesis", "central"]


class Rules(Settings):
    protocol: MaybeFunction = "debate"
    """`debate`, `cascade`, `in_turn`, `sides`, `adaptive`, `statements`, or your own `module:function`."""
    rounds: int = Field(default=2, ge=1, le=100)
    """The most rounds, the first included."""
    peers: Literal["all", "ring", "star", "random", "none"] = "all"
    """Whose replies an agent reads. The hub of `star` is the first agent."""
    peer_count: int = Field(default=1, ge=1)
    """How many peers `random` draws."""
    layout: Literal["shared", "classic"] = "shared"
    """`shared` gives all agents one transcript, so a prefix cache reads it once. `classic` is a chat each."""
    order: Literal["reasoning_first", "answer_first"] = "reasoning_first"
    """Whether a reply ends or starts with its answer."""
    verdict: MaybeFunction = "majority"
    """`majority`, `plurality`, `supermajority`, `unanimity`, `ranked`, `approval`, `geometric_mean`,
    `median`, `judge`, or your own `module:function`."""
    open_verdict: Annotated[OpenVerdict, EarlierDefault("central", last_format=1)] = "judge"
    """The verdict when no open reply has more votes than another: a `judge`'s choice, a `synthesis` of the
    last round by the first agent, or the most `central` reply, which costs no tokens."""
    open_personas: Annotated[tuple[str, ...], EarlierDefault(PAPER, last_format=1), Field(min_length=1)] = (
        PROSE
    )
    """The personas that fill the seats in turn on an open problem, where an agent has none of its own."""
    threshold: float = Field(default=2 / 3, gt=0.5, le=1)
    """The share of agents that `supermajority` needs."""
    lead: int = Field(default=4, ge=1)
    """How many votes ahead an answer must be for the `adaptive` protocol to stop asking."""
    stop_early: bool = True
    """End a debate after a unanimous round."""
    anonymity: Literal["off", "named", "hidden", "rewritten"] = "off"
    """`off` shows seats, `named` adds personas and models, `hidden` shows none, `rewritten` hides style."""
    reveal: tuple[Channel, ...] = ()
    """Channels that `hidden` and `rewritten` leave as `named` has them, to measure one at a time."""

    def hides(self, channel: Channel) -> bool:
        return self.anonymity in ("hidden", "rewritten") and channel not in self.reveal

    @property
    def is_custom(self) -> bool:
        """Whether a user's code runs the debate or decides it, and so may look at anything."""
        return ":" in self.protocol or ":" in self.verdict

    @property
    def agents_read_each_other(self) -> bool:
        if self.protocol in ("debate", "cascade", "statements"):
            return self.rounds > 1
        return self.protocol != "adaptive"

    def unused(self) -> set[str]:
        if self.is_custom:
            return set()
        by_protocol = {
            "adaptive": {"rounds", "verdict"},
            "statements": {"lead", "verdict", "layout", "order"},
        }
        unused = by_protocol.get(self.protocol, {"lead"})
        if self.verdict != "supermajority" or "verdict" in unused:
            unused.add("threshold")
        if self.peers != "random":
            unused.add("peer_count")
        if not self.agents_read_each_other:
            unused |= {"peers", "peer_count", "stop_early"}
        return unused


NAMED = ("arithmetic", "mixture", *PUBLIC)


HUB = "hf:"


_FirstRole = Literal["question", "answer", "id", "kind", "options", "category"]
ColumnRole = Literal[_FirstRole, "label", "messages", "system", "context", "instruction"]


def _keep_rows(value: Any, validate: ValidatorFunctionWrapHandler) -> str:
    return source if isinstance(source := as_source(value), GivenRows) else validate(source)


class TaskSettings(Settings):
    source: Annotated[MaybeFunction, Field(min_length=1), WrapValidator(_keep_rows)] = "arithmetic"
    """A task's name, a problem file, a folder of them, `hf:owner/dataset`, or your own `module:function`.
    From Python, also a function, a list of rows, a DataFrame or a `datasets.Dataset`."""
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
    columns: dict[ColumnRole, str] = {}
    """The source's own names for Moot's columns, as in `{ question = "Frage" }`. An empty name reads none."""
    header: tuple[str, ...] = ()
    """The columns of a CSV file that has no header."""
    system: str | None = None
    """A system prompt for every problem. It comes before a row's own."""
    template: str | None = None
    """Builds each question from its row's columns, as in `"Premise: {premise} Claim: {hypothesis}"`."""
    labels: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] = ()
    """The classes of a classification task. The default is those in a `label` column."""
    decimal_mark: DecimalMark | None = None
    """What 1,125 means as a gold answer. The default is what the file's other numbers show."""
    reading: Annotated[Literal["current", "format_1"], EarlierDefault("format_1", last_format=1)] = "current"
    """Runs of format 1 keep `format_1`, which reads no conversation, context, labels or other column."""
    kind: Kind | None = None
    """The kind of every answer. The default is each row's `kind`, or else what the answers look like."""
    checker: Annotated[MaybeFunction | None, OPERATIONAL] = None
    """Your own `module:function`, of a problem and a reply, that says whether the reply is right. It takes
    the place of the gold answer in the SFT filter, the reward and evaluation."""
    metric: Annotated[Literal["judge", "rouge"] | None, OPERATIONAL] = None
    """How evaluation scores open answers. The default is `rouge` for summaries, and otherwise `judge`."""
    tasks: tuple["TaskSettings", ...] = ()
    """The parts of a `mixture`."""
    weight: float = Field(default=1, gt=0)
    """This task's relative share of a mixture."""

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, value: Any) -> Any:
        source = as_source(value)
        return {"source": source} if isinstance(source, str) or callable(source) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.source == "mixture") != bool(self.tasks):
            raise ValueError('source = "mixture" needs a list of tasks, and no other source takes one')
        if len({task.name for task in self.tasks}) < len(self.tasks):
            raise ValueError("two tasks of the mixture have one name, so give one of them a label")
        if self.split and not self.source.startswith(HUB):
            raise ValueError(f"only an {HUB} source takes a split")
        if self.template is not None and not placeholders(self.template):
            raise ValueError("the template names no column: put one in braces, as in {question}")
        if self.labels and len({*self.labels} - {""}) < max(2, len(self.labels)):
            raise ValueError("labels must be two or more different names")
        if self.labels and self.kind not in (None, "text"):
            raise ValueError("a task with labels has the kind text")
        return self

    @property
    def dataset(self) -> Dataset | None:
        if self.source.startswith(HUB) and "://" not in self.source:
            return Dataset(self.source.removeprefix(HUB), test=self.split or "train")
        return PUBLIC.get(self.source)

    @property
    def is_function(self) -> bool:
        return not self.dataset and bool(FUNCTION_NAME.fullmatch(self.source))

    @property
    def is_file(self) -> bool:
        return not (self.source in (*NAMED, GIVEN) or self.dataset or self.is_function)

    @property
    def is_table(self) -> bool:
        """Whether its rows are at hand, and end: in a file, or as they were given from Python."""
        return self.is_file or isinstance(self.source, GivenRows)

    @property
    def reads_as_format_1(self) -> bool:
        """A setting that format 1 lacked asks for today's reading."""
        newer = any((self.system, self.template, self.labels, self.checker, self.decimal_mark))
        newer = newer or self.source == GIVEN or not self.columns.keys() <= set(get_args(_FirstRole))
        return self.reading == "format_1" and not newer

    @property
    def has_test_split(self) -> bool:
        return self.source == "arithmetic" or bool(self.dataset and self.dataset.train)

    @property
    def name(self) -> str:
        if self.source == GIVEN:
            return self.label or "rows"
        return self.label or file_stem(without_secrets(self.source).rpartition(":")[2])

    @property
    def parts(self) -> list["TaskSettings"]:
        """The tasks that are mixed, or else this one."""
        return [part for task in self.tasks for part in task.within(self).parts] or [self]

    def within(self, other: "TaskSettings") -> Self:
        """With the settings of another, such as its mixture, where it has none. Empty text is a setting."""
        gaps = (
            key for key in ("system", "template", "labels", "checker") if getattr(self, key) in (None, ())
        )
        return self.varied(**{key: value for key in gaps if (value := getattr(other, key))})

    def section(self) -> Section:
        # A file may move or grow between runs. Each saved debate is checked against its problem instead.
        section = super().section().plus({"source": "a file"} if self.is_file else {})
        if self.source != "arithmetic":
            section.unused.add("shape")
        return section


def file_stem(path: str) -> str:
    return Path(path.removesuffix(".gz")).stem
