"""A generation job: the debates that one team owes one stage, and the account of how they went."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypedDict

from ...agents.config import TaskSettings
from ...agents.debate.trace import Trace, TraceRecord
from ...agents.errors import InputError, first_line
from ...agents.problem import Problem
from ...agents.sections import Section
from ...agents.urls import without_secrets
from ..progress import console
from ..store.decision import USE_FROM, Decision, carry_out, decide
from ..store.fingerprint import Fingerprint, Pending, changes
from ..store.run import Run
from ..store.shards import Shards
from ..store.stage import StageFolder
from ..store.totals import DebateSummary
from ..teams.spec import TeamSpec
from .inventory import Inventory

_FAILURES = "failures.json"


class Failure(TypedDict):
    id: str
    sample: int
    error: str
    lasting: bool
    """Whether another try would fail in the same way."""


def debates_section(team: TeamSpec, task: TaskSettings) -> Section:
    """The task is only recorded, because each saved debate is checked against its own problem."""
    about = {"task": task.section(), "source": without_secrets(task.source)}
    return team.section().plus(about, unused=about, optional=["source"])


@dataclass(eq=False)
class GenerationJob:
    label: str
    team: TeamSpec
    problems: Callable[[], Iterable[Problem]]
    """Called to check and count the problems before any token is spent, and again to stream them."""
    run: Run
    path: str
    fingerprint: Fingerprint
    may_borrow: bool = False
    """Whether an earlier run's stage may stand for this one. Otherwise its debates are copied."""
    reuse: Callable[[], Iterable[Trace]] | None = None
    """The debates to take what can be had for nothing from. The default is those of earlier runs."""

    def __post_init__(self) -> None:
        self.failures: list[Failure] = []
        self.unsaved: list[TraceRecord] = []
        self._closed = False
        self._inventories: dict[StageFolder, Inventory] = {}

    @cached_property
    def decision(self) -> Decision:
        """Reads and never writes. It refuses if the saved debates are not of this team and these problems."""
        own = self.run.stage(self.path)

        def is_whole(stage: StageFolder) -> bool:
            return (stage == own or self.may_borrow) and self._inventory(stage).is_exact

        decision = decide(self.run, self.path, self.fingerprint, is_whole)
        inventory = self._inventory(decision.stage)
        if id := inventory.reworded():
            raise InputError(
                f"The problem with id '{id}' has changed since it was debated in {own}. {USE_FROM}"
            )
        if inventory.unwanted and len(inventory.unwanted) == inventory.totals.debates:
            task = self.fingerprint.settings.get("task")
            if other := "; ".join(changes(own.record.get("task"), task, key="task")):
                raise InputError(f"{own} holds the debates of another task ({other}). {USE_FROM}")
        return decision

    @property
    def stage(self) -> StageFolder:
        return self.decision.stage

    @property
    def wanted(self) -> int:
        """How many debates the stage will hold."""
        inventory = self._inventory(self.stage)
        return inventory.totals.debates - len(inventory.unwanted) + inventory.left

    @cached_property
    def to_ask(self) -> int:
        """How many of them cannot be had for nothing."""
        return self._inventory(self.stage).left - sum(1 for _ in self._reusable())

    @property
    def awaited(self) -> Pending | None:
        """What its debates are to a later step of the plan, while some are still to be asked for."""
        if self._closed or not self.to_ask:
            return None
        return Pending(f"{self.to_ask:,} more would be held, as with a higher task.limit or more problems")

    def traces(self) -> Iterator[Trace]:
        """The wanted debates that exist already, here or elsewhere. It need not be open."""
        if self._closed:
            return iter(Shards(self.stage))
        inventory = self._inventory(self.stage)
        return chain(filter(None, map(inventory.revised, inventory.shards)), self._reusable())

    def open(self) -> None:
        """Bring the stage into line with the problems, as far as that costs nothing."""
        if not self.wanted:
            raise InputError(f"There are no problems for {self.label}: check the task and its limit.")
        self.failures, inventory = list(self._given_up), self._inventory(self.stage)
        carry_out(self.run, self.decision, self.fingerprint)
        if self.decision.action != "borrow":
            revising = inventory.edited or inventory.unwanted or inventory.shards.has_repeats
            if revising:
                inventory.shards.revise(inventory.revised)
            if inventory.unwanted:
                console.print(
                    f"{self.label}: {len(inventory.unwanted):,} debates are no longer asked for, and are "
                    f"kept in {self.stage}/spare."
                )
            reused = self._reusable()
            if (first := next(reused, None)) or revising:
                inventory.shards.add_all(chain([first], reused) if first else ())
                self._inventories.clear()
        inventory = self._inventory(self.stage)
        self.totals, self.left = inventory.totals, inventory.left
        if self.decision.needs_work:
            self.stage.write_json("planned.json", {"debates": self.wanted})

    def pending(self) -> Iterator[tuple[Problem, int]]:
        return self._inventory(self.stage).pending()

    def add(self, record: TraceRecord) -> None:
        self.unsaved.append(record)
        self.left -= 1
        self.totals.count(record, self.team.cost)

    def fail(self, problem: Problem, sample: int, error: BaseException, lasting: bool) -> None:
        reason = first_line(error) or type(error).__name__
        self.failures.append(Failure(id=problem.id, sample=sample, error=reason, lasting=lasting))

    def close(self, interrupted: bool = False) -> None:
        """Write down how the stage stands. One that was `interrupted` may have failed to save a debate."""
        self._closed = True
        if self.unsaved:
            Shards(self.stage).add(self.unsaved)
        if self.decision.needs_work:
            self.stage.write_json(_FAILURES, self.failures)
            if self.complete and not interrupted:
                self.stage.finish(self.summary)

    @property
    def summary(self) -> DebateSummary:
        return self.totals.summary(len(self.failures), self.left + len(self._given_up))

    @property
    def complete(self) -> bool:
        """Whether everything that can be debated has been."""
        lasting = [failure for failure in self.failures if failure["lasting"]]
        return self.totals.debates > 0 and self.left + len(self._given_up) == len(lasting)

    @property
    def retries_failures(self) -> bool:
        return not self._given_up

    @cached_property
    def _given_up(self) -> list[Failure]:
        """Failures are not tried again once paid work has been made from the other debates."""
        own = self.run.stage(self.path)
        failures = own.read_json(_FAILURES) if own.result and own.exists(_FAILURES) else []
        return failures if failures and self.run.paid_downstream([self.path]) else []

    def _wanted(self) -> Iterator[tuple[Problem, int]]:
        given_up = {(failure["id"], failure["sample"]) for failure in self._given_up}
        for problem in self.problems():
            for sample in range(self.team.scheduling.samples):
                if (problem.id, sample) not in given_up:
                    yield problem, sample

    def _inventory(self, stage: StageFolder) -> Inventory:
        if stage not in self._inventories:
            self._inventories[stage] = Inventory(stage, self.team, self._wanted)
        return self._inventories[stage]

    def _reusable(self) -> Iterator[Trace]:
        inventory = self._inventory(self.stage)
        if not inventory.left:
            return iter(())
        earlier = (Shards(stage, part) for stage in self.decision.matching for part in ("traces", "spare"))
        elsewhere = self.reuse() if self.reuse else chain.from_iterable(earlier)
        return inventory.reusable(chain(Shards(self.stage, "spare"), elsewhere))
