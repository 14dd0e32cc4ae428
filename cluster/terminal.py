"""Debates on a terminal. A model's text never gets to control it."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from rich.console import Console

from ..agents.debate.personas import label
from ..agents.debate.trace import Trace
from ..runtime.progress import console

results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL.sub("", text)


def heading(agent: str, round: int) -> str:
    return f"{label(agent)}, round {round}"


def verdict_line(trace: Trace) -> str:
    if trace.answer is None:
        return "No verdict."
    graded = {True: " (right)", False: f" (wrong: it is {trace.problem.gold})", None: ""}[trace.correct]
    return printable(f"Verdict: {trace.answer}{graded}")


def show_debate(trace: Trace, most_turns: int = 6, width: int = 300) -> None:
    console.print(printable(f"\nThe first debate: {trace.problem.question[:width]}"), style="bold")
    for turn in trace.turns[:most_turns]:
        text = " ".join(printable(turn.text).split())
        console.print(
            f"  {heading(turn.agent, turn.round)}: {text[:width]}{'...' if len(text) > width else ''}"
        )
    console.print(verdict_line(trace) + "\n", style="bold")


@dataclass
class _Speech:
    title: str | None
    held: list[str] = field(default_factory=list)
    over: bool = False


class LiveDebate:
    """Streams one speaker at a time, and holds back the others' words until it is their turn."""

    def __init__(self) -> None:
        self._speeches: deque[_Speech] = deque()
        self._turns: dict[str, int] = {}

    def __call__(self, agent: str) -> Callable[[str | None], None]:
        self._turns[agent] = self._turns.get(agent, 0) + 1
        speech = _Speech(heading(agent, self._turns[agent]))
        self._speeches.append(speech)

        def hear(text: str | None) -> None:
            speech.over = text is None
            speech.held.append(printable(text) if text is not None else "\n\n")
            self._flush()

        return hear

    def _flush(self) -> None:
        while self._speeches:
            speech = self._speeches[0]
            if speech.title:
                results.print(speech.title, style="bold cyan")
            results.print("".join(speech.held), end="")
            speech.title, speech.held = None, []
            if not speech.over:
                return
            self._speeches.popleft()
