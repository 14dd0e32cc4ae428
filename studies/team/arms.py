"""The stored study: under each condition, one first round and the arms that go on from it."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...agents.debate.trace import Trace, Turn
from ...agents.problem import Problem
from ...runtime.store.folder import Folder
from ...runtime.store.shards import Shards
from ..replies import ReplyRow
from ..stats import Array, Bootstrap, Statistic, ratio
from .curves import observed
from .reading import is_gradable, read_samples
from .results import ArmScore
from .samples import RIGHT

STAGE, PLAN, FIRST_ROUND = "scaling", "plan.json", "first_round"


@dataclass(frozen=True)
class Arm:
    method: str
    agents: int
    sizes: Sequence[int]
    """The teams that it stands for. Agents who read no peer make every smaller team too."""
    rounds: int

    @property
    def name(self) -> str:
        return f"{self.method}_{self.agents}"


@dataclass(frozen=True)
class Condition:
    name: str
    folder: Folder
    arms: Sequence[Arm]

    def traces(self, arm: str = FIRST_ROUND) -> dict[str, Trace]:
        """By problem id, without their text."""
        traces = {}
        for record in Shards(self.folder / arm).light_records():
            record["turns"] = [turn | {"text": ""} for turn in record["turns"]]
            traces[record["id"]] = Trace.from_record(record)
        return traces

    def recipe_lines(self) -> str:
        """The `[debate]` keys that make this condition."""
        made = self.folder.read_json(f"{FIRST_ROUND}/stage.json")
        order, member = made["debate"]["order"], made["agents"]["agent_1"]
        return (
            f'order = "{order}"\nsampling.temperature = {member["sampling"]["temperature"]}\n'
            f"# Give every seat the settings of agent_1, whose persona is {member['persona']!r}.\n"
        )

    def replies(self) -> Iterator[ReplyRow]:
        return _replies((trace.problem, trace.turns) for _, trace in sorted(self.traces().items()))


def conditions_of(source: str | Path) -> list[Condition]:
    """Those that have begun, or none if the source is not a run with this study in it."""
    stage = Folder(source) / STAGE
    plan = stage.read_json(PLAN) if stage.exists(PLAN) else {}
    return [
        Condition(name, stage / name, [Arm(**arm) for arm in arms])
        for name, arms in plan.items()
        if stage.exists(f"{name}/{FIRST_ROUND}/traces")
    ]


def _replies(teams: Iterable[tuple[Problem, Sequence[Turn]]]) -> Iterator[ReplyRow]:
    for problem, turns in teams:
        for sample, turn in enumerate(turns):
            counts = turn.prompt_tokens, turn.completion_tokens
            yield ReplyRow(
                problem, turn.model, "", sample, turn.finish_reason, *counts, turn.agent, turn.answer
            )


def _scores(traces: Sequence[Trace], n: int, round: int) -> tuple[Array, Array]:
    """For each trace, how the first `n` seats do together after a round, and whether any is right."""
    reading = read_samples(_replies((trace.problem, trace.rounds[:round][-1][:n]) for trace in traces))
    estimate = np.array([trace.problem.kind == "estimate" for trace in traces])
    together, some = np.zeros((2, len(traces)))
    for samples, place in ((reading.votes, ~estimate), (reading.estimates, estimate)):
        if samples:
            together[place] = observed(samples, np.array([n]))[:, 0]
            some[place] = samples.item_means(samples.answer == RIGHT) > 0
    return together, some


def _tokens(trace: Trace, n: int, round: int) -> int:
    turns = [turn for spoken in trace.rounds[:round] for turn in spoken[:n]]
    turns += [turn for turn in trace.turns if turn.persona is None]
    return sum(turn.prompt_tokens + turn.completion_tokens for turn in turns)


def arm_findings(condition: Condition, ids: Container[str] | None = None) -> list[ArmScore]:
    """Each arm's accuracy and cost, paired with what the same seats got in the first round."""
    first, rows = condition.traces(), []
    for arm in condition.arms:
        held = sorted(condition.traces(arm.name).items())
        traces = [
            t for id, t in held if id in first and is_gradable(t.problem) and (ids is None or id in ids)
        ]
        for n in arm.sizes if traces else ():
            rows += _arm_rows(arm, n, traces, [first[trace.problem.id] for trace in traces])
    return rows


def _arm_rows(arm: Arm, n: int, traces: Sequence[Trace], openings: Sequence[Trace]) -> Iterator[ArmScore]:
    bootstrap = Bootstrap(len(traces))
    votes, passes = _scores(openings, n, 1)
    vote, some = bootstrap.mean(votes), bootstrap.mean(passes)
    for round in range(min(2, arm.rounds), arm.rounds + 1):
        right = _scores(traces, n, round)[0] if round > 1 else np.array([t.correct for t in traces], float)
        abstained, recovered = None, None
        if arm.method == "judge":
            picked = np.array([trace.answer is not None for trace in traces])
            right = np.where(picked, right, votes)  # Where the judges make no pick, the vote stands.
            abstained = float(1 - picked.mean())
            recovered = Statistic.of(ratio(bootstrap.mean(right) - vote, some - vote))
        accuracy = bootstrap.mean(right)
        yield ArmScore(
            method=arm.method,
            n=n,
            round=round,
            items=len(traces),
            abstained=abstained,
            recovered=recovered,
            accuracy=Statistic.of(accuracy),
            gain=Statistic.of(accuracy - vote),
            tokens=float(np.mean([_tokens(trace, n, round) for trace in traces])),
        )
