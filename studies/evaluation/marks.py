"""How one answer is marked."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, Self

from ...agents.debate.trace import Trace
from ...agents.problem import Problem

Metric = Literal["accuracy", "judge", "rouge", "agreement"]
"""`judge` and `rouge` say how open answers are scored. `agreement` is for a task with no gold answers."""
ROUGES = ("rouge1", "rouge2", "rougeL")


def is_prose(problem: Problem) -> bool:
    """Whether its answers can only be scored, and are not simply right or wrong."""
    return problem.kind == "open" and not problem.checker


def marks(trace: Trace, metric: Metric) -> dict[str, float]:
    """`accuracy` from 0 to 1, and for ROUGE its variants. There is none if a judge or checker gave none."""
    if trace.problem.checker and trace.correct is None:
        return {}
    if not is_prose(trace.problem):
        return {"accuracy": float(trace.correct is True)}
    if metric == "rouge":
        scores = rouge(trace.problem.gold or "", trace.answer or "")
        return {"accuracy": scores["rougeL"]} | scores
    score = 0.0 if trace.answer is None else trace.score
    return {} if score is None else {"accuracy": score}


@dataclass(frozen=True)
class Attempt:
    """One method's try at a problem, without the text of its turns."""

    problem: Problem
    sample: int
    answer: str | None
    marks: dict[str, float]
    usage: dict[str, float]
    """Its tokens, and the shares of its replies that the token limit cut. Empty if the try failed."""

    @classmethod
    def of(cls, trace: Trace, metric: Metric) -> Self:
        replies = [turn for turns in trace.rounds for turn in turns] or trace.turns
        cut = [turn for turn in replies if turn.finish_reason == "length"]
        usage = {
            "prompt_tokens": trace.prompt_tokens,
            "completion_tokens": trace.completion_tokens,
            "truncated": len(cut) / (len(replies) or 1),
            "empty": sum(not turn.text.strip() for turn in cut) / (len(replies) or 1),
        }
        return cls(trace.problem, trace.sample, trace.answer, marks(trace, metric), usage)

    def costing(self, cost: float | None) -> Self:
        """With what it cost in money, if that is known."""
        return self if cost is None else replace(self, usage=self.usage | {"cost": cost})

    @classmethod
    def failed(cls, problem: Problem, sample: int, metric: Metric) -> Self:
        """A try that cannot succeed, which is marked as one with no answer."""
        return cls(problem, sample, None, marks(Trace(problem, (), None, False), metric), {})

    @property
    def slot(self) -> tuple[str, int]:
        return self.problem.id, self.sample

    @property
    def mark(self) -> float | None:
        return self.marks.get("accuracy")


def rouge(reference: str, text: str) -> dict[str, float]:
    """The F1 of each of `ROUGES`."""
    scores = _rouge().score(reference, text)
    return {name: scores[name].fmeasure for name in ROUGES}


@cache
def _rouge() -> Any:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    return RougeScorer(list(ROUGES), tokenizer=DefaultTokenizer(use_stemmer=True))
