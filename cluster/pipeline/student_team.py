"""A team whose seats a trained student has taken."""

import re
from dataclasses import fields, replace
from typing import Any

from ...agents.debate.chat import Chat, Reply
from ...agents.debate.transcript import CONSENSUS, TAG, untagged, verdict_text
from ...agents.sections import Section
from ...runtime.teams.speakers import AgentSpec
from ...runtime.teams.spec import TeamSpec
from ...studies.evaluation.methods import room_for_a_debate
from ...trainers.config import Ladder


class StudentSeat(AgentSpec):
    """It keeps the seat's persona and sampling, and speaks with one voice."""

    def chat(self, *arguments: Any, **options: Any) -> Chat:
        ask = super().chat(*arguments, **options)

        async def chat(*asked: Any, **how: Any) -> Reply:
            reply = await ask(*asked, **how)
            return replace(reply, text=in_one_voice(reply.text))

        return chat

    def section(self) -> Section:
        """The model is an input of the stage, and so is not known by its path."""
        return super().section().plus({"model": self.model.section_of("dtype")})


def seated(team: TeamSpec, student: str, ladder: Ladder) -> TeamSpec:
    """Each seat has room for the longest rung that the student was taught."""
    model = team.agents[0].model.embedded(student)

    def taken(seat: AgentSpec) -> StudentSeat:
        own = {field.name: getattr(seat, field.name) for field in fields(seat)}
        written = team if ladder.full or ladder.first_round else team.one_round(seat)
        return StudentSeat(**own | {"model": model, "sampling": room_for_a_debate(seat.sampling, written)})

    return team.varied(agents=tuple(map(taken, team.agents)))


def in_one_voice(text: str) -> str:
    """A student's own debate as an ordinary reply: one agent's working, and the verdict once."""
    if not (verdict := verdict_text(text)):
        return untagged(text)
    blocks = (block.removeprefix(":").strip() for block in TAG.split(text.rpartition(CONSENSUS)[0]))
    working = list(filter(None, blocks))
    if agreeing := [block for block in working if block.endswith(verdict)]:
        return agreeing[0]
    is_whole_reply = not verdict.startswith("The answer is") and re.search(r"[^\W\d]", verdict)
    return verdict if is_whole_reply else "\n\n".join([*working[-1:], verdict])
