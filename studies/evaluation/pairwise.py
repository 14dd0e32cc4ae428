"""Judging a method's open answers against one agent's, in both orders.

A comparison is a debate among judges alone, so it is stored, resumed, retried and budgeted like any other.
"""

from asyncio import gather
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ...agents.config import Rules
from ...agents.debate.chat import assistant
from ...agents.debate.judge import Judge
from ...agents.debate.panel import Panel
from ...agents.debate.trace import Trace, Turn
from ...agents.digest import digest
from ...agents.errors import RequestError
from ...agents.plugins import FunctionRef
from ...agents.problem import Problem
from ...runtime.teams.spec import TeamSpec
from .intervals import by_problem, stderr, student
from .marks import Attempt, is_prose
from .rows import WinRate

_POINTS = {"win": 1.0, "split": 0.5, "loss": 0.0}


async def compare(pairing: Problem, panel: Panel) -> str:
    """Each judge's outcome, in a word: `split` where its choice followed the order."""
    *history, own, other = pairing.history
    problem = replace(pairing, history=tuple(history))
    replies = [
        Turn(1, name, "", each["content"], each["content"]) for name, each in (("a", own), ("b", other))
    ]

    async def in_both_orders(judge: Judge) -> str:
        forward, backward = await gather(judge.pick(problem, replies), judge.pick(problem, replies[::-1]))
        if forward is None or backward is None:
            raise RequestError(
                f"The judge '{judge.name}' chose neither reply: raise judges.{judge.name}.sampling."
                f"max_tokens, or give it another model."
            )
        return "split" if forward is not backward else "win" if forward is replies[0] else "loss"

    return " ".join(await gather(*map(in_both_orders, panel.judges)))


def comparing_team(team: TeamSpec) -> TeamSpec | None:
    """The team's judges that are models. Where all are a user's functions, their scores are compared."""
    if not (judges := tuple(judge for judge in team.judges if not judge.function)):
        return None
    rules = Rules(protocol=FunctionRef.of("moot:compare", compare))
    return replace(team, agents=(), judges=judges, rules=rules, scored=False).varied(samples=1)


def pairing(problem: Problem, sample: int, own: str, other: str) -> Problem:
    """What `compare` is given. The answers are in its wording and id, so other answers are judged anew."""
    id = f"{problem.id}/{sample}/{digest(own, other):016x}"
    return replace(problem, id=id, history=(*problem.history, assistant(own), assistant(other)), extra={})


@dataclass(frozen=True)
class AnswerPair:
    """A method's try at an open problem, and one agent's."""

    own: Attempt
    other: Attempt

    @property
    def for_judges(self) -> Problem | None:
        """None where no judge is needed, because the answers are the same or one is missing."""
        own, other = self.own.answer, self.other.answer
        if own is None or other is None or own == other:
            return None
        return pairing(self.own.problem, self.own.sample, own, other)

    def points(self, outcomes: Mapping[str, Sequence[str]] | None) -> float | None:
        """1 for a win and a half for a tie. None while its judgement is missing."""
        if (judged := self.for_judges) is None:
            return _points_by(self.own.answer is not None, self.other.answer is not None)
        if outcomes is None:
            own, other = self.own.mark, self.other.mark
            return None if own is None or other is None else _points_by(own, other)
        return fmean(_POINTS[word] for word in outcomes[judged.id]) if judged.id in outcomes else None


def _points_by(own: float, other: float) -> float:
    return 0.5 if own == other else float(own > other)


def answer_pairs(own: Iterable[Attempt], other: Iterable[Attempt]) -> Iterator[AnswerPair]:
    others = {attempt.slot: attempt for attempt in other}
    return (AnswerPair(a, others[a.slot]) for a in own if is_prose(a.problem) and a.slot in others)


def win_rate(pairs: Sequence[AnswerPair], comparisons: Iterable[Trace] | None) -> WinRate:
    """A missing judgement counts as a loss, and the interval reaches to where all of them are wins."""
    outcomes = None if comparisons is None else {t.problem.id: (t.answer or "").split() for t in comparisons}
    points = [(pair.own.problem.id, pair.points(outcomes)) for pair in pairs]
    worst, best = (by_problem((id, fill if p is None else p) for id, p in points) for fill in (0, 1))
    results = Counter(None if p is None else _points_by(p, 0.5) for _, p in points)
    asked = (problem.id for pair in pairs if (problem := pair.for_judges))
    words = [word for id in asked for word in (outcomes or {}).get(id, ())]
    known = results[None] < len(points)
    return WinRate(
        n=len(worst),
        rate=fmean(worst.values()) if known else None,
        stderr=stderr(list(worst.values())) if known else None,
        interval=student(worst, best, floor=0) if known else None,
        wins=results[1],
        ties=results[0.5],
        losses=results[0],
        unjudged=results[None],
        order_disagreement=words.count("split") / len(words) if words else None,
    )
