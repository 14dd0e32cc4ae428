"""What one row says, before the rest of its file settles what it means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..config import TaskSettings
from ..debate.chat import Message, system, user
from ..problem import Checker, Kind, Problem
from . import cells, options
from .columns import Row, Table, folded
from .conversations import TOOL_CALL, in_turns, is_conversation, read_messages
from .golds import find_gold
from .layout import Layout
from .templates import filled

SUMMARISE = "Summarise this article in three or four sentences.\n\n"
_LIST = re.compile(r"\s*\[\s*[\[{\]]")


@dataclass(slots=True)
class Draft:
    layout: Layout
    id: str | None = None
    question: str = ""
    history: tuple[Message, ...] = ()
    gold: str | None = None
    options: tuple[str, ...] = ()
    kind: Kind | None = None
    """The kind that the row states, or that its public task has."""
    category: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    checker: Checker | None = None
    gold_was_number: bool = False
    """Whether the file holds it as a number, and not as text."""
    gold_is_reply: bool = False

    @property
    def size(self) -> int:
        """Roughly, in characters."""
        texts = (self.question, self.gold, *self.extra.values(), *(m["content"] for m in self.history))
        return sum(100 + len(text if isinstance(text, str) else str(text)) for text in texts)


def draft_of_problem(problem: Problem, task: TaskSettings) -> Draft:
    """A user's own `Problem` is taken as it is, but for the task's settings."""
    draft = Draft(Layout(), cells.text(problem.id, "id"), kind=cells.kind(problem.kind))
    draft.gold, draft.options = cells.text(problem.gold, "answer"), cells.options(list(problem.options))
    draft.category, draft.labels, draft.checker = problem.category, tuple(problem.labels), problem.checker
    draft.extra = cells.json_safe(dict(problem.extra))
    question = cells.text(problem.question, "question") or ""
    _converse(draft, read_messages(list(problem.history)), question, dict(draft.extra), task)
    return draft


def draft_of_row(row: Row, layout: Layout, task: TaskSettings, table: Table) -> Draft:
    draft = Draft(layout, _cell(row, layout.id, "id"), category=_cell(row, layout.category, "category"))
    extra = draft.extra = {name: cells.json_safe(row[name]) for name in layout.others}
    asked, choices = _value(row, layout.question), _value(row, layout.options)
    if isinstance(asked, dict) and {"stem", "choices"} <= asked.keys():  # ARC's own files
        asked, choices = asked["stem"], asked["choices"]
    messages, question, reply = _conversation(row, layout, asked, extra)
    draft.gold, draft.gold_was_number, draft.gold_is_reply, boxed = find_gold(
        row, layout, table, reply, extra
    )
    draft.kind = "math" if boxed else None
    contexts = [cells.prose(row[name]) for name in layout.contexts]
    if layout.program and str(row[layout.program]).startswith("PROGRAM:="):
        # RealFP's context holds the facts that a model is meant to estimate.
        extra |= {name: cells.json_safe(row[name]) for name in layout.contexts}
        draft.kind, contexts = "estimate", []
    if layout.is_bbh:
        question, draft.options = options.inside(question, draft.gold)
    if contexts or layout.instruction or layout.title:
        question = _joined(row, layout, contexts, question)
    if layout.is_summary and question:
        question = SUMMARISE + question
    if layout.system:
        messages = read_messages([{"role": "system", "content": row[layout.system]}]) + messages
    _converse(draft, messages, question, row, task)
    if choices is not None or layout.option_columns or layout.scores or layout.wrong_answers:
        _find_options(draft, row, choices)
    if draft.kind and draft.options:
        draft.kind = "choice"
    if layout.kind or layout.is_open:
        draft.kind = cells.kind(_value(row, layout.kind)) or ("open" if layout.is_open else draft.kind)
    return draft


def _value(row: Row, name: str | None) -> Any:
    return row[name] if name else None


def _cell(row: Row, name: str | None, role: str) -> str | None:
    return cells.text(row[name], role) if name else None


def _joined(row: Row, layout: Layout, contexts: list[str], question: str) -> str:
    """The instruction, the story and the question, without a part that another already holds."""
    instruction, title = cells.prose(_value(row, layout.instruction)), cells.prose(_value(row, layout.title))
    if not (question or instruction or title):
        return ""
    if not question:
        instruction, question = "", instruction
    elif instruction and instruction in question:
        # Alpaca's `text` is a finished example, with the answer in it.
        instruction, question = "", instruction if folded(layout.question or "") == "text" else question
    parts = [instruction, *(context for context in (title, *contexts) if context not in question), question]
    return "\n\n".join(filter(None, parts))


def _conversation(
    row: Row, layout: Layout, asked: Any, extra: dict[str, Any]
) -> tuple[list[Message], str, str | None]:
    """The messages before the question, the question, and the reply that a log has to it."""
    if isinstance(asked, str) and asked.startswith("[") and is_conversation(spelt := cells.parsed(asked)):
        asked = spelt
    if is_conversation(asked):
        messages, question = read_messages(asked), ""
    else:
        messages = []
        question = cells.prose(asked) if isinstance(asked, list) else cells.text(asked, "question") or ""
    if layout.messages and not (messages or layout.question or layout.instruction):
        logged = row[layout.messages]
        if isinstance(logged, str) and not _LIST.match(logged):  # A transcript in plain text.
            question = logged.strip()
        elif logged is not None:
            messages = read_messages(logged)
    elif not messages:
        messages = _beside_a_question(row, layout.messages, extra)
    earlier = _beside_a_question(row, layout.history, extra)
    said = (message["content"] for message in messages if message["role"] == "user")
    # Beside a question, a conversation either holds it or leads up to it.
    if not messages or (question and not any(question in text for text in said)):
        return earlier + messages, question, None
    messages = in_turns(earlier + messages)
    reply = messages.pop()["content"] if messages[-1]["role"] == "assistant" else None
    if not messages or messages[-1]["role"] != "user":
        raise ValueError("the conversation has no message from a user.")
    return messages[:-1], messages[-1]["content"], None if not reply or TOOL_CALL in reply else reply


def _beside_a_question(row: Row, name: str | None, extra: dict[str, Any]) -> list[Message]:
    """A column of this name may also be about something else, such as a count of messages."""
    if not name or not (value := cells.parsed(row[name])):
        return []
    if is_conversation(value) or (isinstance(value, list) and isinstance(value[0], list)):
        return read_messages(value)
    extra[name] = cells.json_safe(row[name])
    return []


def _converse(draft: Draft, messages: list[Message], question: str, row: Row, task: TaskSettings) -> None:
    """Put the question in the task's template, and the task's system prompt before the conversation."""
    if task.template:
        question = filled(task.template, lambda name: _placed(name, question, row, draft.layout))
    if not question:
        raise ValueError("the question is empty.")
    if task.system or messages:
        *history, last = in_turns(
            [*([system(task.system)] if task.system else []), *messages, user(question)]
        )
        draft.history, question = tuple(history), last["content"]
    draft.question = question


def _placed(name: str, question: str, row: Row, layout: Layout) -> str:
    if folded(name) == "question":
        return question
    key = name if name in row else next((key for key in row if folded(key) == folded(name)), None)
    if key is None:
        raise ValueError(
            f"task.template names {{{name}}}, and the columns are {', '.join(map(repr, row)):.200}."
        )
    if key == layout.gold:
        raise ValueError(
            f"task.template would show agents the gold answer, {{{name}}}. If it is not that, name the "
            'gold answer\'s column in task.columns, or set answer = "" there.'
        )
    return cells.prose(row[key])


def _find_options(draft: Draft, row: Row, choices: Any) -> None:
    layout = draft.layout
    if layout.option_columns:
        choices = options.in_columns(row, layout.option_columns)
    if choices is not None:
        draft.options, draft.gold = options.listed(choices, draft.gold)
    elif scores := _value(row, layout.scores):
        draft.options, draft.gold = options.scored(draft.question, scores)
    elif layout.wrong_answers and draft.gold:
        values = [
            cells.parsed(row[name]) if name.endswith("s") else row[name] for name in layout.wrong_answers
        ]
        flat = (item for value in values for item in (value if isinstance(value, list) else [value]))
        if wrong := [text for item in flat if (text := cells.text(item, "options"))]:
            draft.options, draft.gold = options.shuffled(draft.question, draft.gold, wrong)
