"""What routes work with, and how their long work leaves the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from statserve.api.http.access import Access
from statserve.api.http.call import call_of
from statserve.api.http.problems import ErrorShape
from statserve.errors import TooManyRequests
from statserve.operations.jobs import runner
from statserve.operations.service import Service
from statserve.runtime.control import give_way, supervised
from statserve.runtime.memory import Reservation
from statserve.runtime.threads import CORES
from statserve.settings import beyond, limits

T = TypeVar("T")


class BoundedExecutor:
    """Threads with a bounded queue."""

    def __init__(self, name: str, threads: int, urgent: bool = False) -> None:
        self.executor = ThreadPoolExecutor(threads, name, None if urgent else give_way)
        self.threads, self.load = threads, 0

    def admit(self) -> None:
        if (waiting := self.load + 1 - self.threads) > (most := limits().max_waiting):
            raise beyond(
                "max_waiting", most, waiting, "requests would be waiting", "Try again shortly.", TooManyRequests
            )


class Context:
    """Uploads, fits and large predictions share the heavy lane, so that nothing light waits behind them."""

    def __init__(self, service: Service, error_page: ErrorShape | None = None) -> None:
        self.service = service
        self.runner = runner(service)
        self.access = Access(service.settings)
        self.error_page = error_page
        self.heavy = BoundedExecutor("heavy", service.settings.max_running or CORES)
        self.light = BoundedExecutor("light", 2 * CORES, urgent=True)
        self.drawing = BoundedExecutor("drawing", 1)
        self.stopping = False
        self._resolved: dict[str, str] = {}

    def url(self, path: str) -> str:
        """One of the server's paths, as callers reach it."""
        return self.service.settings.root_path + path

    def resolve(self, ref: str) -> str:
        """The id behind a ref, looked up once for all the requests that run in this turn of the event loop.

        Those had arrived before the lookup, so each still sees every move that was acknowledged before it was sent.
        """
        if ref not in self._resolved:
            self._resolved[ref] = self.service.models.resolve(ref)
            asyncio.get_running_loop().call_soon(self._resolved.pop, ref)
        return self._resolved[ref]


async def _context(request: Request) -> Context:
    return call_of(request).context


Ctx = Annotated[Context, Depends(_context)]


async def offload(request: Request, work: Callable[[], T], lane: BoundedExecutor | None = None) -> T:
    """Run work on a thread. It stops at its next checkpoint if the caller hangs up, so read the body first."""
    context = call_of(request).context
    lane = lane or context.heavy
    lane.admit()
    claim = Reservation(context.service.budget, "max_request_seconds")

    def run() -> T:
        claim.restart()
        try:
            with supervised(claim):
                claim.check()
                return work()
        finally:
            claim.release()

    async def watch() -> None:
        with suppress(Exception):
            while (await request.receive())["type"] != "http.disconnect":
                pass
        claim.cancelled = True

    watcher = asyncio.create_task(watch())
    lane.load += 1
    try:
        return await asyncio.get_running_loop().run_in_executor(lane.executor, run)
    finally:
        lane.load -= 1
        claim.cancelled = True
        watcher.cancel()
