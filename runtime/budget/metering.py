"""Engines that reserve each try of each call in a ledger, and settle it at what was billed."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID, uuid4

from ...agents.debate.chat import Reply
from ...agents.errors import RequestError
from ..config import ModelSettings
from ..engines.interface import Engine, EngineLost, FailedTry, OnText, Request, Send
from .ledger import Hold, LedgerHandle, Quote
from .prompt_size import BilledPrompts, most_prompt_tokens
from .spending import Spending


@dataclass(frozen=True)
class Account:
    """What one try at a debate or a judgement spends from. It can be sent to an actor."""

    ledger: LedgerHandle
    id: UUID

    async def call(self, method: str, *arguments: Any) -> Any:
        return await self.ledger.call(method, self.id, *arguments)


def opened_account(ledger: LedgerHandle | None) -> AbstractAsyncContextManager[Account | None]:
    """Open it in a process that outlives those which spend from it. With no ledger there is no account."""
    return _opened(ledger) if ledger else nullcontext()


@asynccontextmanager
async def _opened(ledger: LedgerHandle) -> AsyncIterator[Account]:
    account = Account(ledger, uuid4())
    await account.call("open_account")
    try:
        yield account
    finally:
        with suppress(EngineLost):  # A ledger that starts again has no accounts.
            await account.call("close_account")


def metered(engine: Engine, model: ModelSettings, account: Account | None) -> Engine:
    return _MeteredEngine(engine, model, account) if account else engine


@dataclass(frozen=True)
class _MeteredEngine:
    engine: Engine
    model: ModelSettings
    account: Account
    prompts: BilledPrompts = field(default_factory=BilledPrompts)

    async def generate(self, request: Request, on_text: OnText | None = None) -> Reply:
        meter = _Meter(self.model, self.account, self.prompts)
        if self.model.url:  # A server's engine tries several times, and puts each try through the meter.
            return await self.engine.generate(replace(request, meter=meter), on_text)
        return await meter(request, lambda request: self.engine.generate(request, on_text))

    async def close(self) -> None:
        pass


class _Meter:
    """For the tries of one request. One whose bill is unknown counts at its worst."""

    def __init__(self, model: ModelSettings, account: Account, prompts: BilledPrompts) -> None:
        self._model, self._account, self._prompts = model.key, account, prompts
        self._rates = Spending.on(model, 1, 0), Spending.on(model, 0, 1)
        self._unknown: dict[Quote, list[Hold]] = defaultdict(list)

    async def __call__(self, request: Request, send: Send) -> Reply:
        quote = Quote(self._model, most_prompt_tokens(request), request.max_tokens, *self._rates)
        hold = await self._reserve(quote, request)
        try:
            reply = await send(replace(request, max_tokens=hold.max_tokens))
        except Exception as error:
            if not (billed := _billed(error)):
                billed = hold.quote.prompt_tokens, hold.quote.completion_tokens
                self._unknown[quote].append(hold)
            await self._settle(quote, hold, *billed)
            raise
        self._prompts.add(request, reply.prompt_tokens)
        await self._settle(quote, hold, reply.prompt_tokens, reply.completion_tokens)
        for earlier in self._unknown.pop(quote, ()):  # They had this prompt, whose size is now known.
            await self._settle(quote, earlier, reply.prompt_tokens, earlier.quote.completion_tokens)
        if hold.max_tokens < request.max_tokens and reply.finish_reason == "length":
            await self._account.ledger.call("refuse")  # The budget cut this reply, so it must not be kept.
        return reply

    async def _reserve(self, quote: Quote, request: Request) -> Hold:
        if hold := await self._account.call("reserve", quote):
            return hold
        # That waited for the debate's other calls, whose bills show how long most of this prompt is.
        closer = replace(quote, prompt_tokens=self._prompts.most_tokens(request))
        return await self._account.call("reserve", closer, True)

    async def _settle(self, asked: Quote, hold: Hold, prompt_tokens: int, completion_tokens: int) -> None:
        with suppress(EngineLost):  # A ledger that starts again counts the whole hold.
            await self._account.call("settle", asked, hold, prompt_tokens, completion_tokens)


def _billed(error: Exception) -> tuple[int, int] | None:
    if isinstance(error, FailedTry):
        return error.usage
    return (0, 0) if isinstance(error, RequestError) else None
