"""Starting with a few debates, so that a seat that cannot work is found before the others cost much."""

from collections.abc import Iterable, Sequence

from ...agents.debate.trace import Turn
from ..teams.speakers import SpeakerSpec
from ..teams.spec import TeamSpec
from .empty_turns import is_empty

DEBATES_AT_ONCE = 4
LONGEST = 16
"""After this many debates, a seat that has not spoken is taken to be one that is seldom asked."""


class Probation:
    """It lasts until every seat of a team has said something. It sends no requests of its own.

    There is none where no server is paid, or where all seats are alike and so fail together at no cost.
    """

    def __init__(self, team: TeamSpec, minds_empty_turns: bool, has_checker: bool) -> None:
        seats = team.speakers
        has_code = has_checker or team.rules.is_custom or any(judge.function for judge in team.active_judges)
        has_limit = minds_empty_turns and any(seat.has_own_limit for seat in seats)
        differ = any(not _alike(seat, seats[0]) for seat in seats)
        self.applies = any(seat.model.url for seat in seats) and (differ or has_code or has_limit)
        self._unproven: Sequence[SpeakerSpec] = seats if self.applies else ()
        self._debates = 0

    @property
    def is_over(self) -> bool:
        return not self._unproven or self._debates >= LONGEST

    def note_debate(self, turns: Iterable[Turn] = ()) -> None:
        """One that failed has no turns."""
        if not self.is_over:
            self._debates += 1
            names = {turn.agent for turn in turns if not is_empty(turn)}
            proven = [seat for seat in self._unproven if seat.name in names]
            self._unproven = [s for s in self._unproven if not any(_alike(s, each) for each in proven)]


def _alike(one: SpeakerSpec, other: SpeakerSpec) -> bool:
    return one.model == other.model and one.sampling == other.sampling
