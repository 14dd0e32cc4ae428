"""The Ray Serve deployment that holds the explicit debate, and how a replica of the endpoint calls it."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import ray
from ray.exceptions import RayTaskError

from ...agents.debate.chat import Reply
from ...runtime.engines.interface import OnText
from ...runtime.private_apis import keep_serve_on_loopback
from ...runtime.teams.spec import TeamSpec
from .debate import DebateRequest, ServedTeam


class Debaters:
    """Apart from the replicas, so that its models take memory only while in use, and a rate limit holds."""

    async def __init__(  # pyright: ignore[reportGeneralTypeIssues]  Serve awaits a constructor.
        self, team: TeamSpec, load_now: bool
    ) -> None:
        keep_serve_on_loopback(ray.util.get_node_ip_address())
        self.team = ServedTeam(team)
        if load_now:
            await self.team.open()

    async def hold(self, request: DebateRequest, live: bool) -> AsyncIterator[str | Reply]:
        """The reasoning as it comes, if `live`, and then the reply."""
        pieces, news = list[str](), asyncio.Event()

        def hear(text: str) -> None:
            pieces.append(text)
            news.set()

        debate = asyncio.create_task(self.team.hold(request, hear if live else None))
        debate.add_done_callback(lambda _: news.set())
        try:
            while pieces or not debate.done():
                await news.wait()
                news.clear()
                if text := "".join(pieces):
                    pieces.clear()
                    yield text
            yield debate.result()
        finally:
            debate.cancel()

    async def __del__(self) -> None:
        await self.team.close()


class RemoteTeam:
    def __init__(self, debaters: Any) -> None:
        self._debaters = debaters.options(stream=True)

    async def hold(self, request: DebateRequest, on_reasoning: OnText | None = None) -> Reply:
        outputs = self._debaters.hold.remote(request, on_reasoning is not None)
        try:
            while isinstance(output := await anext(outputs), str):
                assert on_reasoning
                on_reasoning(output)
        except RayTaskError as error:
            raise error.cause from None
        except asyncio.CancelledError:
            outputs.cancel()
            raise
        assert isinstance(output, Reply)
        return output
