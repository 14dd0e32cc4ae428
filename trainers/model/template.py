"""The trained model's prompt, and the chat template that gives it."""

import json
import re
from dataclasses import asdict, dataclass
from typing import Any

from jinja2 import TemplateError

from ...agents.debate.chat import Message, assistant, user
from ...agents.debate.prompts import defused
from ...agents.debate.transcript import TAG
from ...agents.problem import Problem
from ...runtime.engines.tokens import as_text

# A system message joins the user's turn, since many models have no turn for it.
_TURNS = """{{- start -}}
{%- for message in messages -%}
    {%- set text = message.content if message.content is string
        else message.content | map(attribute="text") | join("\\n") -%}
    {%- set after_user = not loop.first and loop.previtem.role != "assistant" -%}
    {%- if message.role == "assistant" -%}
        {{- ("" if after_user else ask) + replied + text + close -}}
    {%- else -%}
        {{- ("\\n\\n" if after_user else ask) + text -}}
        {{- reply if loop.last and add_generation_prompt else "" -}}
    {%- endif -%}
{%- endfor -%}"""


@dataclass(frozen=True)
class _TurnMarkers:
    start: str
    ask: str = "User: "
    reply: str = "\n\nAssistant:\n"
    """From the end of the last question to where the answer begins."""
    replied: str = reply
    """The same for an earlier answer."""
    close: str = "\n\n"


def prompt(tokenizer: Any, problem: Problem) -> list[Message]:
    return [
        {"role": message["role"], "content": as_text(tokenizer, message["content"])}
        for message in defused(problem.messages)
    ]


def encode_trace(tokenizer: Any, text: str) -> list[int]:
    """A rendered debate, whose tags are the only special tokens that it may hold."""
    pieces = re.split(f"({TAG.pattern})", text)
    pieces[::2] = [as_text(tokenizer, piece) for piece in pieces[::2]]
    return tokenizer.encode("".join(pieces), add_special_tokens=False)


def lean_template(tokenizer: Any) -> str:
    """A chat template with the model's own turn markers, and no default system prompt or date to pay for."""
    markers = _turn_markers(tokenizer) or _TurnMarkers(start=tokenizer.bos_token or "")
    lines = [
        f"{{%- set {name} = {json.dumps(text, ensure_ascii=False)} -%}}"
        for name, text in asdict(markers).items()
    ]
    return "\n".join([*lines, _TURNS])


def _turn_markers(tokenizer: Any) -> _TurnMarkers | None:
    """Read from the middle of a conversation, where no template puts its preamble."""
    if not tokenizer.chat_template:
        return None
    turns = [user("@turn@"), assistant("@turn@"), user("@turn@")]
    try:
        answered = tokenizer.apply_chat_template(turns[:2], tokenize=False)
        asked = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        _, before_answer, close = answered.split("@turn@")
        opening, replied, between, reply = asked.split("@turn@")
    except (TemplateError, ValueError):
        return None
    added = "|".join(map(re.escape, tokenizer.get_added_vocab())) or "(?!)"
    if not between.startswith(close):  # The last turn ends unlike the others.
        close = found[0] if (found := re.match(rf"(?:{added})\s*", between)) else ""
    ask = between.removeprefix(close)
    # A template's own prompt may open a thought, or leave a channel to be chosen. The text that it puts
    # before a finished answer does neither, but may end in a space that belongs to the answer's first token.
    if reply.strip() != before_answer.strip():
        reply = before_answer
    return _TurnMarkers(_start(opening, ask, tokenizer.bos_token, added), ask, reply, replied, close)


def _start(opening: str, ask: str, bos: str | None, added: str) -> str:
    """The tokens that begin every conversation."""
    if bos and opening.startswith(bos):
        return "" if ask.startswith(bos) else bos  # SmolLM2's BOS is also the token that opens every turn.
    # GLM begins with two tokens, and neither is its BOS. Those that follow them open the first turn.
    leading, of_a_turn = (_leading_tokens(text, added) for text in (opening, ask))
    return "".join(leading[: -len(of_a_turn)])


def _leading_tokens(text: str, added: str) -> list[str]:
    return re.findall(added, run[0]) if (run := re.match(f"(?:{added})+", text)) else []
