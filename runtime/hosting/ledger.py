"""A budget's ledger in an actor, so that every other actor can reserve from it."""

from collections.abc import Iterator
from contextlib import contextmanager

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..blocking import wait_for
from ..budget.ledger import Ledger
from ..budget.spending import Spending
from ..store.folder import Folder
from .actors import Actor, RemoteActor, spawn


class LedgerActor(Ledger, Actor):
    """If it dies, Ray starts another, which goes on from what the run folder shows."""


@contextmanager
def shared_ledger(budget: Spending | None, run: Folder | None) -> Iterator[RemoteActor | None]:
    """Call it inside a Ray session. With no budget there is no ledger."""
    if budget is None:
        yield None
        return
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    ledger = spawn(LedgerActor, budget, run, scheduling_strategy=here, max_restarts=-1 if run else 0)
    try:
        yield ledger
    finally:
        wait_for(ledger.close())
        ledger.kill()
