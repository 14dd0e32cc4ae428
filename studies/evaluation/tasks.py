"""What an evaluation asks, and how each answer is marked."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from ...agents.config import TaskSettings
from ...agents.debate.trace import Trace
from ...agents.errors import InputError
from ...agents.problem import Problem
from ...agents.tasks.formats import SUMMARISE
from ...agents.tasks.twins import twin_key

Metric = Literal["accuracy", "judge", "rouge"]
ROUGES = ("rouge1", "rouge2", "rougeL")


@dataclass(frozen=True)
class EvalTask:
    """One task's evaluation problems."""

    name: str
    settings: TaskSettings
    problems: Sequence[Problem]
    metric: Metric
    """How its open answers are scored, or `accuracy` if it has none."""
    trained_on: int
    """How many problems were passed over because a model was trained on them."""
    is_own: bool = False
    """Whether it is the recipe's `[task]`, or a part of it."""


def choose_unseen(
    task: TaskSettings, candidates: Iterable[Problem], limit: int, trained_on: Set[int]
) -> EvalTask:
    """The first `limit` problems whose keys, by either rule for twins, are not in `trained_on`."""
    problems, skipped = [], 0
    for problem in candidates:
        if trained_on and not trained_on.isdisjoint((problem.key, twin_key(problem))):
            skipped += 1
        else:
            problems.append(problem)
        if len(problems) == limit:
            break
    if not problems:
        reason = f"the model was trained on all {skipped:,}" if skipped else "raise task.holdout"
        raise InputError(f"{task.name} has no problems to evaluate on: {reason}.")
    metric: Metric = "accuracy"
    if prose := [problem for problem in problems if problem.kind == "open"]:
        summaries = all(problem.gold and problem.question.startswith(SUMMARISE) for problem in prose)
        metric = task.metric or ("rouge" if summaries else "judge")
    for problem in problems:
        if problem.gold is None and not (problem.kind == "open" and metric == "judge"):
            raise InputError(
                f"{task.name} has no answer for {problem.question!r:.80}: give one, or set its kind to "
                "open for a judge to score it."
            )
    return EvalTask(task.name, task, problems, metric, skipped)


def marks(trace: Trace, metric: Metric) -> dict[str, float]:
    """`accuracy` from 0 to 1, and for ROUGE its variants. A failed judgement has no mark, not a zero."""
    if trace.problem.kind != "open":
        return {"accuracy": float(trace.correct is True)}
    if metric == "rouge":
        scores = rouge(trace.problem.gold or "", trace.answer or "")
        return {"accuracy": scores["rougeL"]} | scores
    score = 0.0 if trace.answer is None else trace.score
    return {} if score is None else {"accuracy": score}


def rouge(reference: str, text: str) -> dict[str, float]:
    """The F1 of each of `ROUGES`."""
    scores = _rouge().score(reference, text)
    return {name: scores[name].fmeasure for name in ROUGES}


@cache
def _rouge() -> Any:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    return RougeScorer(list(ROUGES), tokenizer=DefaultTokenizer(use_stemmer=True))
