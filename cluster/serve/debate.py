"""A whole debate as one model: its turns are the reasoning, and its verdict is the answer."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Protocol

from ...agents.debate.chat import Message, Reply, assistant, user
from ...agents.debate.trace import Trace
from ...agents.debate.transcript import verdict_reply
from ...agents.errors import MootError
from ...agents.problem import Problem
from ...agents.tasks.kinds import infer_kind
from ...runtime.engines.interface import OnText
from ...runtime.hosting.host import Clients, Host
from ...runtime.teams.spec import TeamSpec
from ..terminal import LiveDebate, heading
from .text import GAP, before_stop

NO_VERDICT = "The agents reached no verdict."


@dataclass(frozen=True)
class DebateRequest:
    messages: Sequence[Message]
    """They end with the user's."""
    sampling: Mapping[str, Any]
    """Keys of `Sampling`, for every agent's turns, over the recipe's."""
    seed: int | None = None
    stop: Sequence[str] = ()
    json_schema: dict[str, Any] | None = None


class Debating(Protocol):
    async def hold(self, request: DebateRequest, on_reasoning: OnText | None = None) -> Reply:
        """The verdict, with the turns as its reasoning and the tokens of them all."""
        ...


class ServedTeam:
    def __init__(self, team: TeamSpec) -> None:
        self.team, self._samples = team, count()
        self._host = Host(Clients(seat.model for seat in team.speakers))
        self._opened = AsyncExitStack()
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        async with self._opening:
            if not self._host.pools:
                await self._opened.enter_async_context(self._host)

    async def close(self) -> None:
        await self._opened.aclose()

    async def hold(self, request: DebateRequest, on_reasoning: OnText | None = None) -> Reply:
        await self.open()
        team = self.team
        if request.sampling:
            agents = (
                replace(seat, sampling=seat.sampling.varied(**request.sampling)) for seat in team.agents
            )
            team = replace(team, agents=tuple(agents))
        *history, last = request.messages
        problem = Problem(
            "served", last["content"], kind=infer_kind(last["content"], None), history=(*history,)
        )
        sample = next(self._samples) if request.seed is None else request.seed
        trace = await team.play(problem, self._host.engines, sample, on_reasoning and _live(on_reasoning))
        turns = GAP.join(f"{heading(t.agent, t.round)}:\n{t.text}" for turns in trace.rounds for t in turns)
        text, finish = _outcome(trace)
        reply = Reply(text, finish, trace.prompt_tokens, trace.completion_tokens, turns.rstrip())
        if request.json_schema is None:
            return replace(reply, text=before_stop(text, request.stop))
        if finish == "length":
            return replace(reply, text="")
        if trace.answer is None:
            raise MootError("The agents reached no verdict to put in JSON.")
        return await self._as_json(reply, request, team, sample)

    async def _as_json(self, verdict: Reply, request: DebateRequest, team: TeamSpec, seed: int) -> Reply:
        """Agents debate in their own words, and the first of them then restates the verdict."""
        ask = f"Give that same answer as JSON alone, in this schema: {json.dumps(request.json_schema)}"
        chat = team.agents[0].chat(self._host.engines, seed)
        reply = await chat([*request.messages, assistant(verdict.text), user(ask)], request.json_schema)
        try:
            if reply.finish_reason == "stop":
                json.loads(reply.text)
        except ValueError:
            raise MootError(f"{team.agents[0].model.name} did not put the verdict in JSON.") from None
        return replace(
            reply,
            prompt_tokens=verdict.prompt_tokens + reply.prompt_tokens,
            completion_tokens=verdict.completion_tokens + reply.completion_tokens,
            reasoning=verdict.reasoning,
        )


def _outcome(trace: Trace) -> tuple[str, str]:
    """The answer, and why the debate finished."""
    if trace.answer is not None:
        return verdict_reply(trace), "stop"
    if cut := [turn for turns in trace.rounds[-1:] for turn in turns if turn.finish_reason == "length"]:
        # The start of an open reply is of use, as any model's is. The start of some working is no answer.
        return cut[0].text if trace.problem.kind == "open" else "", "length"
    return NO_VERDICT, "stop"


def _live(on_reasoning: OnText) -> LiveDebate:
    """Headings and gaps wait for the next words, so that a model's refusal comes before any stream."""
    waiting: list[str] = []

    def show(text: str) -> None:
        if words := text.rstrip():
            on_reasoning("".join([*waiting, words]))
            waiting.clear()
        waiting.append(text[len(words) :])

    return LiveDebate(lambda title: waiting.append(f"{title}:\n"), show)
