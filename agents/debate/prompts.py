"""Everything that a debater reads."""

import re
from collections.abc import Sequence

from ..config import Rules
from ..problem import Problem
from ..reasoning import split_reasoning
from .chat import Message, assistant, system, user
from .personas import INTERNALIZED, Persona, label
from .trace import Turn
from .transcript import defuse

_FORMS = {"number": "a number", "choice": "a letter", "math": "in \\boxed{}", "estimate": "a number and unit"}
_HEADING = re.compile(
    r"^(?=\W*(?:(?:Agent|Answer|Reply)[ _]\w+|System|User|Assistant) wrote:)", re.MULTILINE | re.IGNORECASE
)
_END_WITH_PROGRAM = "End with a Python code block, which will be run. It must print the answer"
_PROGRAM_IS_RUN = (
    "If your reply has a Python code block, it will be run, and its output will follow your reply."
)
_STANDS_ALONE = "The user will see only your new reply, so make it whole, and do not mention earlier ones."


def quote(text: str) -> str:
    """Somebody's text without its hidden reasoning, unable to pass for a tag or for another's turn."""
    return _harmless(split_reasoning(text).text)


def conversation(problem: Problem) -> str:
    """A problem as one text, for whoever judges replies to it."""
    if not problem.history:
        return _harmless(problem.text)
    return paragraphs(*(f"{label(m['role'])} wrote:\n{_harmless(m['content'])}" for m in problem.messages))


def defused(messages: Sequence[Message]) -> list[Message]:
    return [{"role": message["role"], "content": defuse(message["content"])} for message in messages]


def with_history(problem: Problem, *after: str) -> list[Message]:
    """The problem's conversation, with more paragraphs in its last message."""
    return [*defused(problem.history), user(paragraphs(_harmless(problem.text), *after))]


def _harmless(text: str) -> str:
    return _HEADING.sub("> ", defuse(text.strip()))


def credentials(turn: Turn, rules: Rules) -> str:
    """The persona and model behind a turn, as far as the rules show them, to follow its heading."""
    if rules.anonymity == "off":
        return ""
    shown = [None if rules.hides("names") else turn.persona, None if rules.hides("models") else turn.model]
    return f" ({', '.join(filter(None, shown))})" if any(shown) else ""


def transcript(turns: Sequence[Turn], rules: Rules) -> str:
    return "\n\n".join(
        f"{f'Reply {number}' if rules.hides('names') else label(turn.agent)} wrote:"
        f"{credentials(turn, rules)}\n{quote(turn.text)}"
        for number, turn in enumerate(turns, 1)
    )


def you_are(name: str, rules: Rules) -> str:
    return "" if rules.hides("names") else f"You are {label(name)}. "


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _instruction(persona: Persona, problem: Problem, rules: Rules) -> str:
    if problem.kind == "open":
        return f"{persona.style} {_PROGRAM_IS_RUN}" if persona.runs_programs else persona.style
    wanted = "one of the labels" if problem.labels else _FORMS.get(problem.kind)
    if persona.runs_programs:
        printed = wanted if problem.labels or problem.kind != "math" else None
        return f"{persona.style} {_END_WITH_PROGRAM}{f', which is {printed}' if printed else ''}."
    form = f", where X is {wanted}" if wanted else ""
    if rules.order == "answer_first":
        return f'{persona.style} Begin with the line "The answer is X."{form}, and then give your reasons.'
    return f'{persona.style} End with "The answer is X."{form}.'


def _example(reply: str, rules: Rules) -> str:
    working, _, answer = reply.rpartition("\n")
    return f"{answer}\n{working}".strip() if rules.order == "answer_first" else reply


def _again(problem: Problem, read_others: bool) -> str:
    ask = "Weigh these replies, then answer again." if read_others else "Check your reply, then answer again."
    return f"{ask} {_STANDS_ALONE}" if problem.kind == "open" else ask


def messages(
    name: str,
    persona: Persona,
    problem: Problem,
    seen: Sequence[Turn],
    rules: Rules,
    note: str = "",
    document: str = "",
) -> list[Message]:
    """The prompt for an agent who has `seen` some turns, its own perhaps among them."""
    if persona == INTERNALIZED:
        return defused(problem.messages)
    persona, history, document = persona.on(problem), defused(problem.history), _harmless(document)
    question = _harmless(problem.text) if seen else defuse(problem.text)
    instruction = f"{note} {_instruction(persona, problem, rules)}".strip()
    # Worked examples go first, where every debate shares them. Otherwise the question does, for every agent.
    if rules.layout == "shared" and not persona.examples:
        who = f"{you_are(name, rules)}{_again(problem, True)}" if seen else ""
        last = paragraphs(question, transcript(seen, rules), document, f"{who} {instruction}".strip())
        return [*history, user(last)]

    own_system = history.pop(0)["content"] if history and history[0]["role"] == "system" else ""
    opening = [system(paragraphs(own_system, document, instruction))]
    for asked, reply in persona.examples:
        opening += [user(asked), assistant(reply if persona.runs_programs else _example(reply, rules))]
    opening += history
    own = [turn for turn in seen if turn.agent == name]
    others = [turn for turn in seen if turn.agent != name]
    if others and rules.hides("names"):  # An agent favours its own reply most, so that is unmarked too.
        own, others = [], list(seen)
    if own:
        opening += [user(question), assistant(quote(own[-1].text) or "I have no answer yet.")]
    ask = _again(problem, bool(others)) if seen else ""
    return [*opening, user(paragraphs(transcript(others, rules), ask, question))]
