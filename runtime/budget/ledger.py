"""The one account of a budget, which every call asks before it is made."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NoReturn, Protocol
from uuid import UUID, uuid4

from ..engines.interface import EngineLost
from ..store.folder import Folder
from .spending import Spending, budget_spent, read_spent, write_spent

_WRITTEN_AHEAD = 0.01
_OVERRUN_MARGIN = 2


class LedgerHandle(Protocol):
    """A ledger, in this process or in an actor."""

    async def call(self, method: str, *arguments: Any) -> Any: ...


@dataclass(frozen=True, slots=True)
class Quote:
    """The most that one call can use, and what each of its tokens counts for."""

    model: str
    prompt_tokens: int
    completion_tokens: int
    per_prompt_token: Spending
    per_completion_token: Spending

    def price(self, prompt_tokens: int, completion_tokens: int) -> Spending:
        return self.per_prompt_token * prompt_tokens + self.per_completion_token * completion_tokens

    @property
    def total(self) -> Spending:
        return self.price(self.prompt_tokens, self.completion_tokens)


@dataclass(frozen=True, slots=True)
class Hold:
    """Leave to make one call, for up to `max_tokens`. `quote` is what was set aside for it."""

    id: UUID
    quote: Quote
    max_tokens: int


class Ledger:
    """A call counts as spent, at its worst, from the moment that it is allowed until it is settled.

    The run folder never shows less than that, so a process that dies at any moment has overspent nothing.
    """

    def __init__(self, budget: Spending, run: Folder | None = None) -> None:
        self.budget, self.run = budget, run
        self.spent = self._written = read_spent(run) if run else Spending()
        self._accounts: dict[UUID, dict[UUID, Spending]] = {}
        """The unsettled holds of each open account. An account is one try at one debate or judgement."""
        self._held = Spending()
        self._hidden_prompt: dict[str, int] = defaultdict(int)
        self._longest_overrun: dict[str, int] = defaultdict(int)
        """For each model, the longest reply that went past its limit, as some servers let thinking do."""
        self._queue, self._writing, self._released = asyncio.Lock(), asyncio.Lock(), asyncio.Event()

    async def call(self, method: str, *arguments: Any) -> Any:
        return await getattr(self, method)(*arguments)

    async def settled(self) -> Spending:
        """What has been spent, without the calls that are under way."""
        return self.spent - self._held

    async def open_account(self, account: UUID) -> None:
        self._accounts[account] = {}

    async def close_account(self, account: UUID) -> None:
        """Nobody waits for its holds any longer, because whoever would settle them may have died."""
        for amount in self._accounts.pop(account, {}).values():
            self._held -= amount
        self._released.set()
        await self._write_ahead()

    async def reserve(self, account: UUID, asked: Quote, may_shorten: bool = False) -> Hold | None:
        """Wait until the budget covers a call. If it never will, the call gets a lower limit, or None."""
        async with self._queue:
            while not self._covers(quote := self._as_billed(asked)) and any(self._accounts.values()):
                self._released.clear()
                await self._released.wait()
            if account not in self._accounts:
                raise EngineLost("The budget's account of this debate was closed.")
            if not self._covers(quote):
                if not may_shorten:
                    return None
                quote = self._shortened(quote)
            hold = Hold(uuid4(), quote, min(asked.completion_tokens, quote.completion_tokens))
            self._accounts[account][hold.id] = quote.total
            self.spent += quote.total
            self._held += quote.total
        await self._write_ahead()
        return hold

    async def settle(
        self, account: UUID, asked: Quote, hold: Hold, prompt_tokens: int, completion_tokens: int
    ) -> None:
        """Count a call at what it was billed. A server that bills more than it was asked will do so again."""
        self.spent += hold.quote.price(prompt_tokens, completion_tokens) - hold.quote.total
        self._held -= self._accounts.get(account, {}).pop(hold.id, Spending())
        self._released.set()
        model = asked.model
        self._hidden_prompt[model] = max(self._hidden_prompt[model], prompt_tokens - asked.prompt_tokens)
        is_a_guess = completion_tokens == hold.quote.completion_tokens
        if completion_tokens > hold.max_tokens and not is_a_guess:
            self._longest_overrun[model] = max(self._longest_overrun[model], completion_tokens)

    async def refuse(self) -> NoReturn:
        raise budget_spent(self.budget, await self.settled())

    async def close(self) -> None:
        """Write down exactly what was spent."""
        self._accounts.clear()
        async with self._writing:
            await self._write(self.spent)

    def _covers(self, quote: Quote) -> bool:
        return self.budget.covers(self.spent + quote.total)

    def _as_billed(self, quote: Quote) -> Quote:
        overrun = _OVERRUN_MARGIN * self._longest_overrun[quote.model]
        return replace(
            quote,
            prompt_tokens=quote.prompt_tokens + self._hidden_prompt[quote.model],
            completion_tokens=max(quote.completion_tokens, overrun),
        )

    def _shortened(self, quote: Quote) -> Quote:
        left = self.budget - self.spent - quote.price(quote.prompt_tokens, 0)
        price = quote.per_completion_token.cost
        tokens = min(quote.completion_tokens, left.tokens, left.cost / price if price else inf)
        if tokens < 1 or left.cost < 0 or self._longest_overrun[quote.model]:
            raise budget_spent(self.budget, self.spent)
        return replace(quote, completion_tokens=int(tokens))

    async def _write_ahead(self) -> None:
        """Write a little more than is spent, so that few calls have to wait for storage."""
        async with self._writing:
            tokens, cost = self.budget.tokens, self.budget.cost
            ahead = Spending(tokens if tokens < inf else 0, cost if cost < inf else 0) * _WRITTEN_AHEAD
            margin = self._written - self.spent
            measures = [(margin.tokens, ahead.tokens), (margin.cost, ahead.cost)]
            if any(step and not 0 <= written <= 2 * step for written, step in measures):
                await self._write(self.spent + ahead)

    async def _write(self, amount: Spending) -> None:
        if self.run:
            await asyncio.to_thread(write_spent, self.run, amount)
        self._written = amount
