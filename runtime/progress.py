"""Progress on standard error: a bar on a terminal, and a plain line now and then anywhere else."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LINE_EVERY = 15.0


class Progress:
    """Shows how far a stage is, its rate and the time left. `done` counts work from earlier runs."""

    def __init__(self, label: str, total: int | None, done: int = 0, unit: str = "debates") -> None:
        self.label, self.total, self.unit = label, total, unit
        self.done = self._resumed = done
        self._note = ""
        self._started = self._printed = time.monotonic()
        text = TextColumn("{task.description}", markup=False)
        self._bar = Bar(BarColumn(20), text, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task(self._line(), total=total, completed=done)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console.is_terminal:
            self._bar.stop()
        console.print(self._line())

    def update(self, done: int, note: str = "") -> None:
        self.done, self._note = done, note
        self._bar.update(self._task, completed=done, total=self.total, description=self._line())
        if not console.is_terminal and time.monotonic() - self._printed > _LINE_EVERY:
            self._printed = time.monotonic()
            console.print(self._line())

    def _line(self) -> str:
        elapsed = time.monotonic() - self._started
        parts = [f"{self.done:,}{f'/{self.total:,}' if self.total else ''} {self.unit}"]
        if self.done > self._resumed:
            rate = (self.done - self._resumed) / elapsed
            parts += [f"{rate:,.2f}/s", self._note]
            if self.total and self.done < self.total:
                parts.append(f"{timedelta(seconds=round((self.total - self.done) / rate))} left")
            else:
                parts.append(f"took {timedelta(seconds=round(elapsed))}")
        return f"{self.label}: {', '.join(filter(None, parts))}"
