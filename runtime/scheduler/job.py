"""A docket: the debates that one team owes one stage, and the account of how they went."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from ...agents.digest import digest
from ...agents.errors import InputError
from ...agents.problem import Problem
from ..store.shards import Shards
from ..store.stage import StageFolder
from ..teams.spec import TeamSpec


@dataclass
class Tally:
    """The sums over a stage's saved debates."""

    debates: int = 0
    with_verdict: int = 0
    correct: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


@dataclass
class GenerationJob:
    label: str
    team: TeamSpec
    problems: Callable[[], Iterable[Problem]]
    """Called twice: to check and count the problems before any token is spent, and then to stream them."""
    stage: StageFolder
    inputs: dict[str, Any] = field(default_factory=dict)
    """What shapes the results besides the team, such as the task's settings."""

    def identity(self) -> dict[str, Any]:
        return self.team.identity() | self.inputs

    def open(self) -> None:
        """Find what is left to do, or refuse if the saved debates are not of this team and these problems."""
        self.tally, self.failures, self.unsaved = Tally(), [], []
        self._saved: dict[int, int] = {}
        self.stage.check(self.identity())
        for record in Shards(self.stage).light_records():
            self._saved[digest(record["id"], record["sample"])] = digest(
                record["question"], record["gold"], record["kind"], tuple(record["options"])
            )
            self._count(record)
        self.left = sum(1 for _ in self.pending())
        if not self.left and not self._saved:
            raise InputError(f"There are no problems for {self.label}: check the task and its limit.")
        self.stage.begin(self.identity())
        self.stage.write_json("planned.json", {"debates": self.tally.debates + self.left})

    def pending(self) -> Iterator[tuple[Problem, int]]:
        for problem in self.problems():
            for sample in range(self.team.settings.samples):
                saved = self._saved.get(digest(problem.id, sample)) if self._saved else None
                if saved is None:
                    yield problem, sample
                elif saved != digest(problem.question, problem.gold, problem.kind, problem.options):
                    raise InputError(
                        f"The problem with id '{problem.id}' has changed since it was debated in "
                        f"{self.stage}: put it back, or use a new --out."
                    )

    def add(self, record: dict[str, Any]) -> None:
        self.unsaved.append(record)
        self.left -= 1
        self._count(record)

    def fail(self, problem: Problem, sample: int, error: BaseException, lasting: bool) -> None:
        """`lasting` marks a failure that another try would repeat."""
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        self.failures.append({"id": problem.id, "sample": sample, "error": reason, "lasting": lasting})

    def close(self) -> dict[str, Any]:
        """Write down how the stage stands."""
        summary = asdict(self.tally) | {"failed": len(self.failures), "left": self.left}
        self.stage.write_json("failures.json", self.failures)
        self.stage.finish(summary) if self.complete else self.stage.reopen()
        return summary

    @property
    def complete(self) -> bool:
        """Whether everything that can be debated has been."""
        return self.tally.debates > 0 and self.left == sum(failure["lasting"] for failure in self.failures)

    def _count(self, record: dict[str, Any]) -> None:
        tally = self.tally
        tally.debates += 1
        tally.with_verdict += record["answer"] is not None
        tally.correct += record["correct"] is True
        for turn in record["turns"]:
            tally.prompt_tokens += turn["prompt_tokens"]
            tally.completion_tokens += turn["completion_tokens"]
            tally.cost = round(tally.cost + self.team.cost(turn), 10)
