"""The trained model's prompt, and the chat template that gives it."""

import json
import re
from typing import Any

from jinja2 import TemplateError

from ...agents.debate.chat import Message, assistant, user
from ...agents.debate.transcript import TAG, defuse
from ...agents.problem import Problem
from ...runtime.engines.tokens import as_text

# A system message joins the user's turn, since training never shows the model a system turn.
_TURNS = """{{- start -}}
{%- for message in messages -%}
    {%- if message.role == "assistant" -%}
        {{- message.content + close -}}
    {%- else -%}
        {{- ask if loop.first or loop.previtem.role == "assistant" else "\\n\\n" -}}
        {{- message.content -}}
        {%- if (add_generation_prompt if loop.last else loop.nextitem.role == "assistant") -%}
            {{- reply -}}
        {%- endif -%}
    {%- endif -%}
{%- endfor -%}"""


def prompt(tokenizer: Any, problem: Problem) -> list[Message]:
    return [user(as_text(tokenizer, defuse(problem.text)))]


def encode_trace(tokenizer: Any, text: str) -> list[int]:
    """A rendered debate, whose tags are the only special tokens that it may hold."""
    pieces = re.split(f"({TAG.pattern})", text)
    pieces[::2] = [as_text(tokenizer, piece) for piece in pieces[::2]]
    return tokenizer.encode("".join(pieces), add_special_tokens=False)


def lean_template(tokenizer: Any) -> str:
    """A chat template with the model's own turn markers, and no default system prompt or date to pay for."""
    if not tokenizer.chat_template:
        markers = {"start": tokenizer.bos_token or "", "ask": "User: ", "reply": "\n\nAssistant:\n"}
        markers["close"] = "\n\n"
    elif not (markers := _turn_markers(tokenizer)):
        return tokenizer.chat_template
    lines = [
        f"{{%- set {name} = {json.dumps(text, ensure_ascii=False)} -%}}" for name, text in markers.items()
    ]
    return "\n".join([*lines, _TURNS])


def _turn_markers(tokenizer: Any) -> dict[str, str] | None:
    """The text around a conversation's second question, where no template puts its preamble."""
    turns = [user("@first@"), assistant("@answer@"), user("@second@")]
    try:
        answered = tokenizer.apply_chat_template(turns[:2], tokenize=False)
        asked = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    except TemplateError:
        return None
    close = answered.partition("@answer@")[2]
    between, found, reply = asked.partition("@answer@")[2].partition("@second@")
    if not (found and close and between.startswith(close)):
        return None
    ask, bos = between.removeprefix(close), tokenizer.bos_token or ""
    # SmolLM2's BOS is also the token that opens every turn.
    start = bos if asked.startswith(bos) and not ask.startswith(bos) else ""
    return {"start": start, "ask": ask, "reply": reply, "close": close}
