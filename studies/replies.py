"""Replies to study: a reply table made anywhere, or the first round of a run's debates."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..agents.debate.trace import Trace
from ..agents.errors import InputError
from ..agents.grading import read_answer
from ..agents.problem import Problem
from ..agents.tasks import cells
from ..agents.tasks.kinds import infer_kind
from ..agents.tasks.tables import Columns, Row, read_table, table_format

_PROBLEM = ("id", "question", "gold", "kind", "options", "category")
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
    for place, row in read_table(path, _COLUMNS):
        try:
            cells.require(row, required)
            # A problem's replies are usually together, and then they share one Problem.
            if (description := list(map(row.get, _PROBLEM))) != described or problem is None:
                described, problem = description, _problem(row)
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


def _problem(row: Row) -> Problem:
    question, gold = cells.text(row.get("question"), "question") or "", cells.text(row.get("gold"), "gold")
    options = cells.options(row.get("options"))
    kind = cells.kind(row.get("kind")) or infer_kind(question, gold, options)
    category = cells.text(row.get("category"), "category")
    return Problem(cells.text(row.get("id"), "id") or "", question, gold, kind, options, category)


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
