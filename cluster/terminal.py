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


def verdict_line(trace: Trace, width: int | None = None) -> str:
    if trace.answer is None:
        return "No verdict."
    wrong = " (wrong)" if trace.problem.checker else f" (wrong: it is {trace.problem.gold})"
    graded = {True: " (right)", False: wrong, None: ""}[trace.correct]
    return printable(f"Verdict: {_shortened(trace.answer, width) if width else trace.answer}{graded}")


def _shortened(text: str, width: int) -> str:
    text = " ".join(printable(text).split())
    return f"{text[:width]}..." if len(text) > width else text


def show_debate(trace: Trace, most_turns: int = 6, width: int = 300) -> None:
    console.print(printable(f"\nThe first debate: {trace.problem.question[:width]}"), style="bold")
    for turn in trace.turns[:most_turns]:
        console.print(f"  {heading(turn.agent, turn.round)}: {_shortened(turn.text, width)}")
    console.print(verdict_line(trace, width) + "\n", style="bold")


@dataclass
class _Speech:
    title: str | None
    held: list[str] = field(default_factory=list)
    over: bool = False


def _print_heading(heading: str) -> None:
    results.print(heading, style="bold cyan")


def _print_text(text: str) -> None:
    results.print(printable(text), end="")


class LiveDebate:
    """Streams one speaker at a time, and holds back the others' words until it is their turn."""

    def __init__(
        self,
        show_heading: Callable[[str], None] = _print_heading,
        show_text: Callable[[str], None] = _print_text,
    ) -> None:
        self._show_heading, self._show_text = show_heading, show_text
        self._speeches: deque[_Speech] = deque()
        self._turns: dict[str, int] = {}

    def __call__(self, agent: str) -> Callable[[str | None], None]:
        self._turns[agent] = self._turns.get(agent, 0) + 1
        speech = _Speech(heading(agent, self._turns[agent]))
        self._speeches.append(speech)

        def hear(text: str | None) -> None:
            speech.over = text is None
            speech.held.append(text if text is not None else "\n\n")
            self._flush()

        return hear

    def _flush(self) -> None:
        while self._speeches:
            speech = self._speeches[0]
            if speech.title:
                self._show_heading(speech.title)
            self._show_text("".join(speech.held))
            speech.title, speech.held = None, []
            if not speech.over:
                return
            self._speeches.popleft()
