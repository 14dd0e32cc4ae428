"""Noticing a speaker whose token limit is used up before it says anything."""

from collections import Counter
from collections.abc import Iterable

from ...agents.debate.trace import Turn
from ..teams.speakers import JudgeSpec, SpeakerSpec
from ..teams.spec import TeamSpec

_NEARLY_ALL = 0.9
ENOUGH_TURNS = 8
"""How many turns it takes to tell a limit that is too low from a few hard problems."""


def is_empty(turn: Turn) -> bool:
    return turn.finish_reason == "length" and not turn.text.strip()


class EmptyTurns:
    """Counts each of a team's speakers' turns."""

    def __init__(self, team: TeamSpec) -> None:
        self._team = team
        self._turns, self._empty = Counter[str](), Counter[str]()

    def count(self, turns: Iterable[Turn]) -> None:
        for turn in turns:
            self._turns[turn.agent] += 1
            if is_empty(turn):
                self._empty[turn.agent] += 1

    def complaint(self, least_turns: int = 1) -> str | None:
        """About the first speaker whose turns are nearly all empty, with the fix."""
        for name, empty in self._empty.items():
            if (turns := self._turns[name]) >= least_turns and empty >= _NEARLY_ALL * turns:
                seat = self._seat(name)
                limit = f"its limit of {seat.sampling.max_tokens:,}" if seat.has_own_limit else "all of its"
                key = self._sampling_key(name)
                return (
                    f"{name} said nothing in {empty:,} of {turns:,} turns, because '{seat.model.name}' used "
                    f"{limit} tokens on thinking. Raise {key}.max_tokens"
                    f"{', leave it unset' if seat.has_own_limit else ''} or set {key}.thinking=false."
                )
        return None

    def _seat(self, name: str) -> SpeakerSpec:
        return (
            next((seat for seat in self._team.speakers if seat.name == name), None)
            or self._team.default_judge
        )

    def _sampling_key(self, name: str) -> str:
        agents = {seat.name: seat.sampling for seat in self._team.agents}
        if name in agents:
            is_shared = all(sampling == agents[name] for sampling in agents.values())
            return "debate.sampling" if is_shared else f"agents.{name}.sampling"
        return (
            f"judges.{name}.sampling"
            if isinstance(self._seat(name), JudgeSpec)
            else "debate.rewriter.sampling"
        )
