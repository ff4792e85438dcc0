"""Gives up on bodies that stop arriving, and on replies that stop being read.

One sweep serves all requests: a timer for each would cost as much as a prediction.
"""

import asyncio
from collections.abc import Awaitable
from time import monotonic
from typing import Any

from statserve.errors import Stalled
from statserve.settings import limits

_waiting_since: dict[asyncio.Task[Any] | None, float] = {}


async def unless_stalled[T](transfer: Awaitable[T]) -> T:
    task = asyncio.current_task()
    _waiting_since[task] = monotonic()
    try:
        return await transfer
    except asyncio.CancelledError:
        if task is None or task in _waiting_since or task.uncancel():  # it was not only the sweep that cancelled it
            raise
        seconds = limits().max_stall_seconds
        detail = f"No part of the body came for {seconds:g} seconds (STATSERVE_MAX_STALL_SECONDS). Send it again."
        raise Stalled("stalled_body", detail) from None
    finally:
        _waiting_since.pop(task, None)


async def sweep() -> None:
    while True:
        seconds = limits().max_stall_seconds
        await asyncio.sleep(min(seconds / 4, 1))
        for task, since in list(_waiting_since.items()):
            if task and monotonic() - since > seconds:
                del _waiting_since[task]
                task.cancel()
