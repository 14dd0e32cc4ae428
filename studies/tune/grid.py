"""The teams to try."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, permutations, product
from string import ascii_letters
from typing import Literal

from ...agents.errors import InputError
from ...agents.problem import Problem
from ...agents.wording import counted
from ...runtime.config import AgentSettings, DebateSettings
from ...runtime.teams.spec import TeamSpec
from ..config import TuneSettings

TeamKind = Literal["single", "vote", "debate"]
"""From the simplest. In a `vote` nobody reads another's reply."""
_LETTERS = ascii_letters.swapcase()
_MOST_TEAMS = 500


@dataclass(frozen=True)
class Candidate:
    """A team to try. Each letter of `seats` stands for one of the grid's agents."""

    seats: str
    protocol: str
    rounds: int
    verdict: str

    @property
    def kind(self) -> TeamKind:
        alone = self.protocol == "adaptive" or (self.rounds == 1 and self.protocol in ("debate", "cascade"))
        return "debate" if not alone else "vote" if len(self.seats) > 1 else "single"

    @property
    def name(self) -> str:
        if self.kind == "single":
            return f"single {self.seats}"
        if (self.protocol, self.rounds, self.verdict) == ("debate", 1, "plurality"):
            return f"vote {self.seats}"
        rounds = "" if self.protocol == "adaptive" else f", {counted(self.rounds, 'round')}"
        return f"{self.protocol} {self.seats}{rounds}"

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for two teams that differ only in the order of seats that speak at once."""
        together = {"debate": len(self.seats), "cascade": 2}.get(self.protocol, 0)
        seats = "".join(sorted(self.seats[:together])) + self.seats[together:]
        return (seats,) if self.kind == "single" else (seats, self.protocol, self.rounds, self.verdict)


class TeamGrid:
    """`own` is the recipe's team, which is always the first of `candidates`."""

    def __init__(
        self, settings: TuneSettings, debate: DebateSettings, seats: Sequence[AgentSettings]
    ) -> None:
        self._settings, self._debate = settings, debate
        self.agents: dict[str, AgentSettings] = {}
        """By letter."""
        self.own = Candidate(self._letters(seats), debate.protocol, debate.rounds, debate.verdict)
        found = {self.own.identity: self.own}
        for candidate in self._candidates([self.agents[letter] for letter in dict.fromkeys(self.own.seats)]):
            found.setdefault(candidate.identity, candidate)
            if len(found) > _MOST_TEAMS:
                raise InputError(f"[tune] makes more than {_MOST_TEAMS} teams: shorten one of its lists.")
        self.candidates = {candidate.name: candidate for candidate in found.values()}

    def seats_of(self, candidate: Candidate) -> dict[str, AgentSettings]:
        """As a recipe's `[agents]`."""
        return {f"agent_{seat}": self.agents[letter] for seat, letter in enumerate(candidate.seats, 1)}

    def rules_of(self, candidate: Candidate) -> dict[str, str | int]:
        """As keys of a recipe's `[debate]`."""
        rules = {"protocol": candidate.protocol, "rounds": candidate.rounds, "verdict": candidate.verdict}
        return {"agents": len(candidate.seats), **rules}

    def _candidates(self, seats: Sequence[AgentSettings]) -> Iterator[Candidate]:
        settings = self._settings
        extra = [AgentSettings(persona=persona) for persona in settings.personas]
        by_model = [[*seats, *extra]]
        by_model += [[seat.varied(model=model) for seat in by_model[0]] for model in settings.models]
        for letter in self._letters(list(chain(*by_model))):
            yield Candidate(letter, "debate", 1, "plurality")
        for size in sorted(settings.sizes):
            for lineup in _lineups([self._letters(each) for each in by_model], len(seats)):
                letters = "".join(islice(lineup, size))
                yield Candidate(letters, "debate", 1, "plurality")
                for protocol, rounds in product(settings.protocols, settings.rounds):
                    if (protocol, rounds) != ("debate", 1):
                        rounds = 1 if protocol == "adaptive" else rounds
                        yield Candidate(letters, protocol, rounds, self._debate.verdict)

    def _letters(self, seats: Sequence[AgentSettings]) -> str:
        for seat in seats:
            if not any(_same(seat, known) for known in self.agents.values()):
                if len(self.agents) == len(_LETTERS):
                    raise InputError(f"Tuning takes up to {len(_LETTERS)} different agents: give it fewer.")
                self.agents[_LETTERS[len(self.agents)]] = seat
        return "".join(next(k for k, known in self.agents.items() if _same(seat, known)) for seat in seats)


def own_seats(agents: Mapping[str, AgentSettings], team: TeamSpec, problem: Problem) -> list[AgentSettings]:
    """The recipe's agents, each with the persona that its seat gives it, so that it can take another seat."""
    seats = [agents.get(seat.name, AgentSettings()) for seat in team.agents]
    return [
        settings if settings.style else settings.varied(persona=seat.persona.on(problem).name)
        for settings, seat in zip(seats, team.agents, strict=True)
    ]


def _same(one: AgentSettings, other: AgentSettings) -> bool:
    """A key that is not given differs from one that is given its default, since it lies over another."""
    return one == other and one.stored() == other.stored()


def _lineups(by_model: Sequence[str], own: int) -> Iterator[Iterator[str]]:
    """Endless orders of seats. Each of `by_model` has the recipe's `own` agents, and then any others."""
    for letters in by_model:
        yield from (islice(cycle(letters[:own]), first, None) for first in range(own))
        yield from map(cycle, letters)
    for first, then in permutations(by_model, 2):  # One model's pair, with another to settle their disputes.
        yield chain(islice(cycle(first[:own]), 2), islice(cycle(then[:own]), 2, None))
    if len(by_model) > 1:
        yield (letters[seat % own] for seat, letters in enumerate(cycle(by_model)))
