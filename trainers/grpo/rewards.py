"""GRPO's reward: format_weight * well_formed + right, on a completion cut at the current limit."""

import asyncio
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

from ...agents.checking import check, winning_voice
from ...agents.debate.judge import YES, Scorer, scored_by
from ...agents.debate.transcript import (
    CONSENSUS,
    END,
    TAG,
    agent_tag,
    defuse,
    round_tag,
    untagged,
    verdict_text,
)
from ...agents.grading import is_correct, read_answer
from ...agents.plugins import call, check_arguments, load_function
from ...agents.problem import Problem
from ..config import GrpoSettings

NO_JUDGE = "The judge reward needs a judge: add a [judges.NAME] section with a rubric."
_FOR_RIGHT_ANSWERS = ("verdict", "paper")


def well_formed(problem: Problem, text: str) -> float:
    """1 for any rung of the ladder: a tag first, one consensus that states an answer, then the end."""
    found = TAG.findall(text)
    in_order = TAG.match(text) and found[-2:] == [CONSENSUS, END] and found.count(CONSENSUS) == 1
    return float(bool(in_order) and final_answer(problem, text) is not None)


def right_verdict(problem: Problem, text: str) -> float:
    """1 if the completion finished and its verdict is right. A right number in passing earns nothing."""
    return float(bool(is_correct(final_answer(problem, text), problem)))


async def by_kind(judge: Scorer | None, otherwise: Scorer, problem: Problem, text: str) -> float | None:
    """A checker decides where the task has one. Otherwise an open answer earns the judges' score."""
    if not (problem.checker or problem.kind == "open"):
        return await call(otherwise, problem, text)
    if (answer := final_answer(problem, text)) is None:
        return 0.0
    reply = answer if problem.kind == "open" else winning_voice(text, problem)
    if problem.checker:
        return None if (right := await check(problem, reply)) is None else float(right)
    assert judge
    return await call(judge, problem, reply)


def tags_present(problem: Problem, text: str) -> float:
    """The paper's format reward: 1 if a whole debate's tags are there."""
    return float(all(tag in text for tag in (round_tag(1), agent_tag(1, 1), CONSENSUS, END)))


def right_within_limit(problem: Problem, text: str) -> float:
    """The paper's clipped correctness: 1 if the right answer lies anywhere in the text."""
    *ended, cut = TAG.split(text)
    answers = [*(read_answer(block, problem) for block in ended), read_answer(cut, problem, False)]
    if problem.kind == "number":  # A number at the very end may have lost digits to the limit.
        answers += re.findall(r"(?:(?<![\d)])-)?\d++(?:\.\d++)?+(?!\Z)", TAG.sub(" ", text))
    return float(any(is_correct(answer, problem) for answer in answers))


async def judged(judge: Scorer | None, problem: Problem, text: str) -> float | None:
    """The judges' score for a finished completion, which they read without its tags."""
    if not text.endswith(END):
        return 0.0
    assert judge
    return await call(judge, problem, untagged(text))


async def judged_yes(judge: Scorer | None, problem: Problem, text: str) -> float | None:
    score = await judged(judge, problem, text)
    return None if score is None else float(score >= YES)


def as_verdict(text: str, ending: str) -> str:
    """A model without tags writes only a verdict, and is rewarded for it in the same way."""
    reply = f"{CONSENSUS}: {defuse(text.removesuffix(ending))}"
    return f"{reply}\n\n{END}" if text.endswith(ending) else reply


def can_reward(settings: GrpoSettings, problem: Problem) -> bool:
    if settings.reward not in _FOR_RIGHT_ANSWERS or problem.checker:
        return True
    if problem.kind == "open":
        return settings.judge_open
    return problem.gold is not None or settings.without_gold != "skip"


def lacks_gold(settings: GrpoSettings, problem: Problem) -> bool:
    """Whether the reward needs a gold answer that the problem does not have."""
    is_unmarked = problem.gold is None and problem.kind != "open" and not problem.checker
    return is_unmarked and settings.reward in _FOR_RIGHT_ANSWERS


def needs_judges(settings: GrpoSettings, problems: Iterable[Problem] = ()) -> bool:
    named = {settings.reward, *settings.extra_rewards}
    if not named.isdisjoint(("judge", "judge_yes")):
        return True
    return not named.isdisjoint(_FOR_RIGHT_ANSWERS) and any(
        p.kind == "open" and not p.checker for p in problems
    )


@dataclass(frozen=True)
class Scored:
    id: str
    text: str
    parts: dict[str, float | None]
    total: float | None
    """None where any part is missing, so that a failed judgement never passes for a low one."""


@dataclass(frozen=True)
class Rewards:
    functions: Mapping[str, Scorer]
    weights: Mapping[str, float]

    @classmethod
    def of(cls, settings: GrpoSettings, judge: Scorer | None = None) -> Self:
        built_in = {
            "verdict": partial(by_kind, judge, right_verdict),
            "paper": partial(by_kind, judge, right_within_limit),
            "judge": partial(judged, judge),
            "judge_yes": partial(judged_yes, judge),
        }

        def reward(name: str) -> Scorer:
            if name in built_in:
                return built_in[name]
            check_arguments(function := load_function(name, built_in), "problem", "text")
            return partial(scored_by, function)

        functions = {
            "well_formed": tags_present if settings.reward == "paper" else well_formed,
            "right": reward(settings.reward),
            **{str(name): reward(name) for name in settings.extra_rewards},
        }
        return cls(functions, {"right": 1.0, **settings.extra_rewards})

    async def score_all(self, rollouts: Iterable[tuple[Problem, str]], format_weight: float) -> list[Scored]:
        return await asyncio.gather(*(self.score(*rollout, format_weight) for rollout in rollouts))

    async def score(self, problem: Problem, text: str, format_weight: float) -> Scored:
        parts = {name: await call(function, problem, text) for name, function in self.functions.items()}
        weights = {"well_formed": format_weight, **self.weights}
        terms = [weights[name] * part for name, part in parts.items() if part is not None]
        return Scored(problem.id, text, parts, sum(terms) if len(terms) == len(parts) else None)


def final_answer(problem: Problem, text: str) -> str | None:
    verdict = verdict_text(text) if text.endswith(END) else None
    return read_answer(verdict, problem) if verdict else None
