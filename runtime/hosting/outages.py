"""Waiting for a server that is down, without repeating a request that it will never answer."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from ...agents.debate.chat import Reply
from ...agents.errors import InputError, MootError, RequestError
from ..engines.interface import Engine, OnText, Request, Unanswered, Unavailable, Unreachable
from ..engines.providers.open_thoughts import EASY_QUESTION
from ..notices import notify

LONGEST_OUTAGE = 300.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 10.0
_OUTAGES_A_REQUEST = 2
_TOKENS_OF_A_CHECK = 16


class ServerDown(MootError):
    """A server has not answered for `LONGEST_OUTAGE` seconds."""


def server_down(error: MootError) -> ServerDown:
    return ServerDown(
        f"{str(error).rstrip('.')}. It has been down for {LONGEST_OUTAGE:g} seconds. Finished work is saved, "
        "and the same command resumes."
    )


def tell_of_outage(error: MootError) -> None:
    notify(f"{str(error).rstrip('.')}. Waiting for it for up to {LONGEST_OUTAGE:g} seconds.")


class PatientEngine:
    """A server's engine. When a request fails all its tries, one that it can answer is sent.

    If that is answered, the fault is the request's. Otherwise the server is down, and the request waits for
    it, or raises `Unreachable` if `has_spares`, so that its debate moves to another server.
    """

    def __init__(self, engine: Engine, url: str, has_spares: bool) -> None:
        self._engine, self._url, self._has_spares = engine, url, has_spares
        self._answered: Request | None = None
        self._checking = asyncio.Lock()
        self._down_since: float | None = None
        self._back_at = 0.0

    async def generate(self, request: Request, on_text: OnText | None = None) -> Reply:
        outages = 0
        while True:
            sent_at = time.monotonic()
            try:
                reply = await self._engine.generate(request, on_text)
            except (Unanswered, Unreachable) as error:
                if outages == _OUTAGES_A_REQUEST or not await self._outwait(request, sent_at, error):
                    raise
                outages += 1
            else:
                self._answered = self._answered or request
                self._note_answer()
                return reply

    async def close(self) -> None:
        await self._engine.close()

    async def _outwait(self, failed: Request, sent_at: float, error: MootError) -> bool:
        """Whether the server was down since `sent_at`, and is now back."""
        if not (self._answered or isinstance(error, Unavailable)):
            return False  # Nothing says that this server ever worked.
        answerable = self._answered or Request(EASY_QUESTION)
        check = replace(answerable, max_tokens=_TOKENS_OF_A_CHECK, tries=1, meter=failed.meter)
        async with self._checking:  # One request asks for all that wait.
            pause = _FIRST_PAUSE
            while self._back_at < sent_at:
                if await self._answers(check):
                    self._note_answer()
                    break
                self._down_since = self._down_since or time.monotonic()
                if self._has_spares:
                    silence = Unreachable(error)
                    silence.url = self._url
                    raise silence from None
                if time.monotonic() - self._down_since > LONGEST_OUTAGE:
                    raise server_down(error) from None
                tell_of_outage(error)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
        return self._back_at >= sent_at

    async def _answers(self, request: Request) -> bool:
        try:
            with suppress(RequestError, InputError):  # A complaint is an answer too.
                await self._engine.generate(request)
        except (Unanswered, Unreachable):
            return False
        return True

    def _note_answer(self) -> None:
        if self._down_since:
            self._down_since, self._back_at = None, time.monotonic()
