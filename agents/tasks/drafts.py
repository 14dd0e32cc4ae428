"""What one row says, before the rest of its file settles what it means."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..config import TaskSettings
from ..debate.chat import Message, system, user
from ..problem import Checker, Kind, Problem
from ..reasoning import split_reasoning
from . import cells, options
from .columns import Row, Table, folded
from .conversations import TOOL_CALL, in_turns, is_conversation, read_messages
from .kinds import NUMBER
from .layout import Layout
from .templates import filled

SUMMARISE = "Summarise this article in three or four sentences.\n\n"
_FINAL = re.compile(r"(?:^|\s)#### *(\S+)\Z")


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
    messages, question, reply = _conversation(row, layout, asked)
    _find_gold(draft, row, table, reply, extra)
    contexts = [_prose(row[name]) for name in layout.contexts]
    if layout.program and str(row[layout.program]).startswith("PROGRAM:="):
        # RealFP's context holds the facts that a model is meant to estimate.
        extra |= {name: cells.json_safe(row[name]) for name in layout.contexts}
        draft.kind, contexts = "estimate", []
    if layout.is_bbh:
        question, draft.options = options.inside(question, draft.gold)
    if contexts or layout.instruction or layout.title:
        question = _joined(
            _prose(_value(row, layout.instruction)), [_prose(_value(row, layout.title)), *contexts], question
        )
    if layout.is_summary and question:
        question = SUMMARISE + question
    if prompt := layout.system and _prose(row[layout.system]):
        messages.insert(0, system(prompt))
    _converse(draft, messages, question, row, task)
    _find_options(draft, row, choices)
    if layout.kind or layout.is_open:
        draft.kind = cells.kind(_value(row, layout.kind)) or ("open" if layout.is_open else draft.kind)
    return draft


def _value(row: Row, name: str | None) -> Any:
    return row[name] if name else None


def _cell(row: Row, name: str | None, role: str) -> str | None:
    return cells.text(row[name], role) if name else None


def _prose(value: Any) -> str:
    """A cell as a model reads it: a list as paragraphs, and anything else that is not text as JSON."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n\n".join(filter(None, map(str.strip, value)))
    if isinstance(value, list | dict):
        return json.dumps(cells.json_safe(value), ensure_ascii=False)
    return cells.text(value, "context") or ""


def _joined(instruction: str, contexts: list[str], question: str) -> str:
    """The instruction, the story and the question, without a part that another already holds."""
    if not question:
        instruction, question = "", instruction
    elif instruction and instruction in question:
        # Alpaca's `text` is a finished prompt, and has the answer in it too.
        instruction, question = "", instruction if "### Response" in question else question
    parts = [instruction, *(context for context in contexts if context not in question), question]
    return "\n\n".join(filter(None, parts))


def _conversation(row: Row, layout: Layout, asked: Any) -> tuple[list[Message], str, str | None]:
    """The messages before the question, the question, and the reply that a log has to it."""
    logged = _value(row, layout.messages)
    if isinstance(logged, str) and not isinstance(logged := cells.parsed(logged), list) and not asked:
        asked, logged = row[layout.messages or ""], None  # A transcript in plain text.
    messages = read_messages(logged) if isinstance(logged, list) or (logged and not asked) else []
    if isinstance(asked, str) and asked.startswith("[") and is_conversation(spelt := cells.parsed(asked)):
        asked = spelt
    if is_conversation(asked):
        messages, question = read_messages(asked), ""
    else:
        question = _prose(asked) if isinstance(asked, list) else cells.text(asked, "question") or ""
    if not messages:
        return [], question, None
    messages = in_turns(messages)
    said = [message["content"] for message in messages if message["role"] == "user"]
    is_history = folded(layout.messages or "") == "history"
    if (question or layout.instruction) and (is_history or not any(question in text for text in said)):
        return messages, question, None
    if not said:
        raise ValueError("the conversation has no message from a user.")
    reply = messages.pop()["content"] if messages[-1]["role"] == "assistant" else None
    question = messages.pop()["content"]
    return messages, question, None if not reply or TOOL_CALL in reply else reply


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
    return _prose(row[key])


def _find_gold(draft: Draft, row: Row, table: Table, reply: str | None, extra: dict[str, Any]) -> None:
    layout = draft.layout
    value = _value(row, layout.gold)
    if type(value) is int and (names := table.class_names.get(layout.gold or "")):
        value = names[value] if 0 <= value < len(names) else None  # The hub gives an unlabelled row -1.
    elif isinstance(value, list | dict):
        value = _one_answer(value, folded(layout.gold or ""))
    elif not layout.gold and isinstance(
        model := cells.parsed(_value(row, layout.reward_model)), dict
    ):  # verl
        if not isinstance(value := _one_answer(model.get("ground_truth"), "answers"), list | dict):
            del extra[layout.reward_model or ""]
        else:
            value = None
    draft.gold_was_number, gold = isinstance(value, int | float), cells.text(value, "answer")
    draft.gold_is_reply = layout.gold_is_reply
    if worked := layout.solution and _prose(row[layout.solution]):
        if boxed := _boxed(worked):
            draft.kind = "math"
        if not (layout.gold or gold) and (gold := boxed or _short(worked)):
            del extra[layout.solution or ""]
    if reply and gold:
        extra.setdefault("reply", reply)
    elif reply:
        gold, draft.gold_is_reply = split_reasoning(reply).text.strip() or None, True
    if gold and draft.gold_is_reply and (boxed := _boxed(gold)):
        gold, draft.kind = boxed, "math"
    draft.gold = final_answer(gold)


def final_answer(gold: str | None) -> str | None:
    """GSM8K's gold is a worked solution, which ends in its answer."""
    return final[1] if gold and "####" in gold and (final := _FINAL.search(gold)) else gold


def _short(solution: str) -> str | None:
    gold = final_answer(solution)
    return gold if gold != solution or NUMBER.fullmatch(solution) else None


def _boxed(solution: str) -> str | None:
    """What is in the last `\\boxed{}`."""
    _, found, rest = solution.rpartition("\\boxed")
    if not (found and (rest := rest.lstrip()).startswith("{")):
        return None
    depth = 0
    for brace in re.finditer(r"(?<!\\)[{}]", rest):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return rest[1 : brace.start()].strip() or None
    return None


def _one_answer(value: Any, column: str) -> Any:
    """OlympiadBench lists the parts of one answer. SQuAD and TriviaQA list its spellings."""
    if isinstance(value, dict) and (inner := value.keys() & {"text", "value", "target"}):
        value, column = value[min(inner)], "answers"
    if not isinstance(value, list) or any(isinstance(item, list | dict) for item in value):
        return value
    if column == "final_answer":
        return ", ".join(cells.text(item, "answer") or "" for item in value)
    return next(iter(value), None) if len(value) < 2 or column == "answers" else value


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
