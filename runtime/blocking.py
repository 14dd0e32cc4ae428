"""Waiting for async work from blocking code."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    """`asyncio.run`, in a notebook too, whose own event loop is already running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        loop = asyncio.new_event_loop()
        task = loop.create_task(work)
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)
    return asyncio.run(work)


def first_error(error: BaseException) -> BaseException:
    """The failure that ended a task group."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
