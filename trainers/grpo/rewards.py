"""GRPO's reward: format_weight * well_formed + right, on a completion cut at the current limit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import isfinite
from numbers import Real
from typing import Self

from ...agents.debate.judge import YES, Scorer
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
from ...agents.errors import InputError
from ...agents.grading import is_correct, read_answer
from ...agents.plugins import call, load_function
from ...agents.problem import Problem
from ..config import GrpoSettings

NO_JUDGE = "The judge reward needs a judge: add a [judges.NAME] section with a rubric."


def well_formed(problem: Problem, text: str) -> float:
    """1 for any rung of the ladder: a tag first, one consensus that states an answer, then the end."""
    found = TAG.findall(text)
    in_order = TAG.match(text) and found[-2:] == [CONSENSUS, END] and found.count(CONSENSUS) == 1
    return float(bool(in_order) and _final_answer(problem, text) is not None)


def right_verdict(problem: Problem, text: str) -> float:
    """1 if the completion finished and its verdict is right. A right number in passing earns nothing."""
    return float(bool(is_correct(_final_answer(problem, text), problem)))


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


def needs_gold(settings: GrpoSettings) -> bool:
    return settings.reward in ("verdict", "paper")


def needs_judges(settings: GrpoSettings) -> bool:
    return not {"judge", "judge_yes"}.isdisjoint((settings.reward, *settings.extra_rewards))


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
        built_in = {"verdict": right_verdict, "paper": right_within_limit, "judge": partial(judged, judge)}
        built_in["judge_yes"] = partial(judged_yes, judge)
        functions = {
            "well_formed": tags_present if settings.reward == "paper" else well_formed,
            "right": load_function(settings.reward, built_in),
            **{str(name): load_function(name, built_in) for name in settings.extra_rewards},
        }
        return cls(functions, {"right": 1.0, **settings.extra_rewards})

    async def score(self, problem: Problem, text: str, format_weight: float) -> Scored:
        parts = {name: await self._part(name, problem, text) for name in self.functions}
        weights = {"well_formed": format_weight, **self.weights}
        terms = [weights[name] * part for name, part in parts.items() if part is not None]
        return Scored(problem.id, text, parts, sum(terms) if len(terms) == len(parts) else None)

    async def _part(self, name: str, problem: Problem, text: str) -> float | None:
        value = await call(self.functions[name], problem, text)
        if value is not None and not isinstance(value, Real):
            raise InputError(f"A reward returned {value!r:.80}: it must return a number or None.")
        return float(value) if value is not None and isfinite(value) else None


def _final_answer(problem: Problem, text: str) -> str | None:
    verdict = verdict_text(text) if text.endswith(END) else None
    return read_answer(verdict, problem) if verdict else None
