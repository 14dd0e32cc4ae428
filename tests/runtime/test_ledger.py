"""The ledger's ceiling, whatever is cut short and whenever its process dies."""

import asyncio
from contextlib import suppress
from math import inf
from random import Random

import pytest

from moot.agents.debate.chat import Reply, user
from moot.agents.errors import InputError
from moot.runtime.budget.ledger import Ledger
from moot.runtime.budget.metering import metered, opened_account
from moot.runtime.budget.spending import BudgetSpent, Spending, read_spent
from moot.runtime.config import ModelSettings
from moot.runtime.engines.interface import EngineLost, Request
from moot.runtime.store.folder import Folder


class Unreliable:
    """It bills as each call arrives, and checks that the run folder already shows as much."""

    def __init__(self, random, run):
        self.random, self.run, self.billed = random, run, 0

    async def generate(self, request, on_text=None):
        prompt = self.random.randint(1, len(request.messages[0]["content"].encode()))
        length = min(request.max_tokens, int(20 * self.random.paretovariate(1)))
        self.billed += prompt + length
        assert read_spent(self.run).tokens >= self.billed
        await asyncio.sleep(self.random.random() / 500)
        if self.random.random() < 0.05:
            raise EngineLost("gone")
        return Reply("", "length" if length == request.max_tokens else "stop", prompt, length)


@pytest.mark.parametrize("seed", range(10))
async def test_calls_that_fail_or_are_cancelled_and_ledgers_that_die_overspend_nothing(tmp_path, seed):
    random, run = Random(seed), Folder(tmp_path)
    engine, budget = Unreliable(random, run), Spending(random.randrange(20_000, 60_000), inf)

    async def spend(ledger):
        with suppress(BudgetSpent):
            while True:
                request = Request([user("é" * random.randint(1, 200))], max_tokens=random.choice([64, 512]))
                async with opened_account(ledger) as account:
                    with suppress(EngineLost, TimeoutError):
                        async with asyncio.timeout(0.001 if random.random() < 0.05 else None):
                            await metered(engine, ModelSettings(), account).generate(request)

    for ceiling in (budget * 0.5, budget):  # The first ledger is never closed.
        ledger = Ledger(ceiling, run)
        await asyncio.gather(*(spend(ledger) for _ in range(random.randint(1, 30))))
        assert 0.5 * ceiling.tokens < engine.billed <= ledger.spent.tokens <= ceiling.tokens


def test_a_damaged_count_is_not_taken_for_zero(tmp_path):
    (tmp_path / "spent.json").write_text('{"tokens": "many"}')
    with pytest.raises(InputError, match=r"spent\.json is damaged"):
        read_spent(Folder(tmp_path))
