"""Replies to study: a reply table made anywhere, or the first round of a run's debates."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from ..agents.debate.trace import Trace
from ..agents.errors import InputError
from ..agents.grading import read_answer
from ..agents.problem import Problem
from ..agents.tasks import cells
from ..agents.tasks.columns import Columns, Row, Table
from ..agents.tasks.decimals import NumberFormat
from ..agents.tasks.kinds import ColumnKinds
from ..agents.tasks.tables import file_table, table_format

_SAMPLE_ROWS = 1000
_PROBLEM = ("id", "question", "gold", "kind", "options", "category", "labels")
_COUNTS = ("prompt_tokens", "completion_tokens")
_COLUMNS = Columns({*_PROBLEM, "model", "reply", "finish_reason", *_COUNTS}, ["reply"])


@dataclass(slots=True)
class ReplyRow:
    problem: Problem
    model: str
    reply: str
    sample: int
    """How many replies of this model to this problem came before."""
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    agent: str | None = None
    """The seat that spoke, in a run. A table's rows have none."""
    stored_answer: str | None = None

    @property
    def answer(self) -> str | None:
        """A run's stored answer. A table's is read from the reply, on every call."""
        if self.agent is not None:
            return self.stored_answer
        return read_answer(self.reply, self.problem, self.finish_reason != "length")


def load_replies(source: str | Path) -> Iterator[ReplyRow]:
    """Stream the replies in a reply table or a run folder."""
    source = str(source)
    if Path(source).is_dir() or ("://" in source and not table_format(source)):
        from ..runtime.store.exports import debates_of

        return first_replies(debates_of(source))
    return (reply for _, reply in read_replies(source, required=("id", "model", "reply")))


def read_replies(path: str, required: Sequence[str] = ("reply",)) -> Iterator[tuple[Row, ReplyRow]]:
    """Each row of a reply table, as it was written and as a reply."""
    samples: dict[tuple[str, str], int] = {}
    described, problem = None, None
    conventions = _Conventions(table := file_table(path, _COLUMNS))
    for place, row in table:
        try:
            cells.require(row, required)
            # A problem's replies are usually together, and then they share one Problem.
            if (description := list(map(row.get, _PROBLEM))) != described or problem is None:
                described, problem = description, _problem(row, conventions)
                cells.check_gold(problem)
            model = cells.text(row.get("model"), "model") or ""
            if ("id" in required and not problem.id) or ("model" in required and not model):
                raise ValueError(f"the {'model' if problem.id else 'id'} is empty.")
            samples[problem.id, model] = (sample := samples.get((problem.id, model), 0)) + 1
            reply = ReplyRow(
                problem,
                model,
                text if isinstance(text := row["reply"], str) else cells.text(text, "reply") or "",
                sample,
                row.get("finish_reason") or None,
            )
            if not row.keys().isdisjoint(_COUNTS):
                reply.prompt_tokens, reply.completion_tokens = (cells.count(row.get(n), n) for n in _COUNTS)
        except ValueError as error:
            raise InputError(f"{path}, {place}: {error}") from None
        yield row, reply
    if not samples:
        raise InputError(f"{path} has no replies.")


class _Conventions:
    """What the first rows of a table say of its gold answers. They are read only if a row needs that."""

    def __init__(self, table: Table) -> None:
        self._table = table

    @cached_property
    def _sample(self) -> list[Row]:
        rows = list[Row]()
        with suppress(InputError):  # It is raised again once its row is reached.
            rows.extend(row for _, row in islice(self._table, _SAMPLE_ROWS))
        return [row for row in rows if not (row.get("options") or row.get("labels"))]

    @cached_property
    def numbers(self) -> NumberFormat:
        golds = (gold.strip() for row in self._sample if isinstance(gold := row.get("gold"), str))
        are_numbers = all(row.get("kind") in ("number", "estimate") for row in self._sample)
        return NumberFormat.of(golds, self._table.delimiter == ";", are_numbers)

    @cached_property
    def kinds(self) -> ColumnKinds:
        asked = list[tuple[str, str | None]]()
        for row in self._sample:
            with suppress(ValueError):
                if not row.get("kind"):
                    asked.append((cells.text(row.get("question"), "question") or "", self.gold(row)))
        return ColumnKinds.of(dict.fromkeys(asked))

    def gold(self, row: Row) -> str | None:
        """With a decimal point, whatever the table has."""
        gold = cells.text(typed := row.get("gold"), "gold")
        if gold is None or gold.isdigit() or not isinstance(typed, str):
            return gold
        try:
            return self.numbers.with_point(gold)
        except ValueError:
            raise ValueError(
                f"the gold {gold!r} could be a decimal or a whole number: save the table with commas "
                "between its cells, and decimal points."
            ) from None


def _problem(row: Row, conventions: _Conventions) -> Problem:
    question, kind = cells.text(row.get("question"), "question") or "", cells.kind(row.get("kind"))
    options, labels = cells.options(row.get("options")), _labels(row.get("labels"))
    may_be_number = kind in (None, "number", "estimate") and not (options or labels)
    gold = conventions.gold(row) if may_be_number else cells.text(row.get("gold"), "gold")
    if kind is None:
        # With nothing to go by, a short answer is of more use than the reply over again.
        is_text = labels or not (question or gold or options)
        kind = "text" if is_text else conventions.kinds.kind(question, gold, options)
    id, category = cells.text(row.get("id"), "id") or "", cells.text(row.get("category"), "category")
    return Problem(id, question, gold, kind, options, category, labels=labels)


def _labels(cell: object) -> tuple[str, ...]:
    """From a list, or from a cell that holds one as JSON or between bars. Any other cell gives none."""
    if isinstance(cell, str):
        cell = cells.parsed(cell) if cell.startswith("[") else cell.split("|")
    if not isinstance(cell, list) or len(cell) < 2:
        return ()
    return tuple(filter(None, (cells.text(label, "labels") for label in cell)))


def first_replies(traces: Iterable[Trace]) -> Iterator[ReplyRow]:
    samples = Counter[tuple[str, str]]()
    for trace in traces:
        for turn in trace.turns:
            if turn.round == 1 and turn.persona is not None:
                key = trace.problem.id, turn.model
                counts = turn.prompt_tokens, turn.completion_tokens
                yield ReplyRow(
                    trace.problem,
                    turn.model,
                    turn.text,
                    samples[key],
                    turn.finish_reason,
                    *counts,
                    turn.agent,
                    turn.answer,
                )
                samples[key] += 1
