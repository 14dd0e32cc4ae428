"""The sums over a stage's saved debates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from ...agents.debate.trace import TraceRecord


class DebateSummary(TypedDict):
    """What a stage of debates keeps in `done.json`."""

    debates: int
    with_verdict: int
    correct: int
    prompt_tokens: int
    completion_tokens: int
    cost: float
    failed: int
    left: int


@dataclass
class Totals:
    debates: int = 0
    with_verdict: int = 0
    correct: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def count(self, record: TraceRecord, cost: Callable[[Mapping[str, Any]], float] = lambda _: 0) -> None:
        self.debates += 1
        if record["answer"] is not None:
            self.with_verdict += 1
        if record["correct"]:
            self.correct += 1
        self.count_turns(record["turns"], cost)

    def count_turns(
        self, turns: Sequence[Mapping[str, Any]], cost: Callable[[Mapping[str, Any]], float]
    ) -> None:
        for turn in turns:
            self.prompt_tokens += turn["prompt_tokens"]
            self.completion_tokens += turn["completion_tokens"]
        self.cost = round(self.cost + sum(map(cost, turns)), 10)

    def summary(self, failed: int = 0, left: int = 0) -> DebateSummary:
        return DebateSummary(**vars(self), failed=failed, left=left)
