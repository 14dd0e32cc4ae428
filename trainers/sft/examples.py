"""Choosing what to train on: the debates, and the ladder's examples of them."""

from bisect import bisect
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, cycle, islice
from typing import Literal, TypedDict

from ...agents.debate.documents import with_documents
from ...agents.debate.trace import Trace
from ...agents.debate.transcript import (
    END,
    Rung,
    defuse,
    render,
    seats,
    tags,
    untagged,
    verdict_reply,
    with_reasoning,
)
from ...agents.digest import digest
from ...agents.errors import InputError
from ...agents.problem import Problem
from ...agents.tasks.twins import ProblemSet, TwinRule, key_of
from ..config import Ladder, SftSettings
from ..left_out import reasons

_MOST_KEPT_BACK = 200


@dataclass(frozen=True, slots=True)
class Example:
    problem: Problem
    rung: Rung | Literal["final_only", "chat"]
    text: str


class ExampleCounts(TypedDict):
    """What the workers find when they encode the examples."""

    examples: int
    rungs: dict[str, int]
    tokens: int


def reason_to_leave_out(trace: Trace, settings: SftSettings, held_out: ProblemSet) -> str | None:
    if trace.problem in held_out:
        return "held_out"
    if trace.answer is None:
        return "no_verdict"
    if settings.keep == "correct" and trace.correct is False:
        return "not_correct"
    if not trace.passes(settings.min_score):
        return "not_scored" if trace.score is None else "low_score"
    return None


def usable_debates(
    traces: Iterable[Trace], settings: SftSettings, held_out: ProblemSet, left_out: Counter[str]
) -> Iterator[Trace]:
    """Streams the debates to learn from, and counts the others in `left_out` by reason."""
    any_kept = False
    for trace in traces:
        if reason := reason_to_leave_out(trace, settings, held_out):
            left_out[reason] += 1
        else:
            any_kept = True
            yield trace
    if not any_kept:
        raise InputError(
            f"SFT has no debate to learn from{reasons(left_out)}: "
            "debate more problems, or use a model that reaches more verdicts."
        )


def as_taught(trace: Trace, settings: SftSettings, documents: Collection[str]) -> Trace:
    """A debate as the student is shown it: with the agents' documents, and their reasoning if asked for."""
    if documents:
        trace = replace(trace, problem=with_documents(trace.problem, documents))
    return with_reasoning(trace) if settings.reasoning else trace


def split_validation(
    debates: list[Trace], share: float, seed: int, twins: TwinRule = "normalized"
) -> tuple[list[Trace], list[Trace]]:
    """The debates to train on and those to keep back, with no problem on both sides."""
    keys = sorted(
        {key_of(t.problem, twins) for t in debates}, key=lambda key: digest(seed, "validation", key)
    )
    back = ProblemSet(frozenset(keys[: min(int(share * len(keys)), _MOST_KEPT_BACK)]), twins)
    return [t for t in debates if t.problem not in back], [t for t in debates if t.problem in back]


def debate_tags(debates: list[Trace]) -> list[str]:
    """Every tag that these debates can hold, at any rung."""
    return tags(max(len(seats(trace)) for trace in debates), max(len(trace.rounds) for trace in debates))


def ladder_examples(debates: list[Trace], settings: SftSettings, seed: int) -> list[Example]:
    """Each debate as text, at rungs in the ladder's proportions, whatever order the debates finished in."""
    draws = sorted(
        ((trace, draw) for trace in debates for draw in range(settings.examples_per_debate)),
        key=lambda pair: digest(seed, pair[0].problem.key, pair[0].problem.id, pair[0].sample, pair[1]),
    )
    return [
        Example(t.problem, rung, render(t, rung, digest(seed, t.problem.key) + draw, settings.last_sums))
        for (t, draw), rung in zip(draws, _deal_rungs(settings.ladder, len(draws)), strict=True)
    ]


def untagged_examples(debates: list[Trace], settings: SftSettings, seed: int) -> list[Example]:
    """A control for steering: the ladder's examples with no tag but the end."""
    return [replace(e, text=f"{untagged(e.text)}\n\n{END}") for e in ladder_examples(debates, settings, seed)]


def final_examples(debates: list[Trace], settings: SftSettings, seed: int) -> list[Example]:
    """The `final_only` baseline: as many examples, each only a last reply that gave the verdict."""
    examples = []
    for trace in sorted(debates, key=lambda t: digest(seed, t.problem.key, t.problem.id, t.sample)):
        replies = [
            turn.text.strip()
            for turn in trace.rounds[-1]
            if turn.answer == trace.answer and turn.finish_reason == "stop"
        ] or [verdict_reply(trace)]
        for draw in range(settings.examples_per_debate):
            reply = replies[(digest(seed, trace.problem.key) + draw) % len(replies)]
            examples.append(Example(trace.problem, "final_only", f"{defuse(reply)}\n\n{END}"))
    return examples


def chat_examples(replies: Iterable[Trace], count: int) -> list[Example]:
    """`count` of the base model's finished replies to general prompts, repeated if there are too few."""
    finished = sorted((t for t in replies if t.answer), key=lambda trace: digest(trace.problem.id))
    examples = [Example(t.problem, "chat", f"{defuse(t.answer or '')}\n\n{END}") for t in finished]
    return list(islice(cycle(examples), count))


def _deal_rungs(ladder: Ladder, count: int) -> list[Rung]:
    # Dealt, not sampled: among a hundred examples, chance alone could leave a rare rung out.
    rungs, weights = zip(*ladder.model_dump().items(), strict=True)
    edges = list(accumulate(weights))
    return [rungs[bisect(edges, (index + 0.5) / count * edges[-1])] for index in range(count)]
