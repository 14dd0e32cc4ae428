"""A whole debate behind the interface of one model, to compare with the model that internalized it."""

import asyncio
from contextlib import AsyncExitStack
from itertools import count

from ...agents.debate.chat import Reply
from ...agents.debate.prompts import quote
from ...agents.problem import Problem
from ...agents.tasks.kinds import infer_kind
from ...runtime.engines.interface import Request
from ...runtime.hosting.host import Clients, Host
from ...runtime.teams.spec import TeamSpec
from ..terminal import heading, verdict_line


class DebateEngine:
    def __init__(self, team: TeamSpec) -> None:
        self.team, self._samples = team, count()
        self._host = Host(Clients(seat.model for seat in team.speakers))
        self._opened = AsyncExitStack()
        self._opening = asyncio.Lock()

    async def generate(self, request: Request) -> Reply:
        """The transcript and the verdict, with the tokens of every turn."""
        async with self._opening:
            if not self._host.pools:
                await self._opened.enter_async_context(self._host)
        question = request.messages[0]["content"]
        problem = Problem("served", question, kind=infer_kind(question, None))
        trace = await self.team.play(problem, self._host.engines, next(self._samples))
        turns = [f"{heading(t.agent, t.round)}:\n{quote(t.text)}" for turns in trace.rounds for t in turns]
        text = "\n\n".join([*turns, verdict_line(trace)])
        return Reply(text, "stop", trace.prompt_tokens, trace.completion_tokens)

    async def close(self) -> None:
        await self._opened.aclose()
