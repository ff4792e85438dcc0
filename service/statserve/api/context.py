"""What routes work with, and how their long work leaves the event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Request, Response

from statserve.api.http.access import Access
from statserve.api.http.call import PIECE_BYTES, call_of
from statserve.api.http.problems import ErrorShape
from statserve.api.lanes import BoundedExecutor
from statserve.errors import Problem
from statserve.operations.jobs import new_runner
from statserve.operations.service import Service
from statserve.runtime.control import Cancelled, supervised
from statserve.runtime.memory import HeldUp, LightReservation, Reservation
from statserve.runtime.threads import CORES
from statserve.storage.disk import full_disk_refused

TIME_LIMIT = "max_request_seconds"


class Context:
    """The lanes:

    - `heavy` is for uploads, fits, and large predictions and downloads.
    - `light` never waits. Work that needs much memory, or an item that is slow to load, begins again in `loading`.
    - `submitting` checks jobs before they are queued, and is refused memory in place of waiting for it.
    - `drawing` is for plots and reports.
    """

    def __init__(self, service: Service, error_page: ErrorShape | None = None) -> None:
        settings = service.settings
        self.service = service
        self.runner = new_runner(service)
        self.access = Access(settings)
        self.error_page = error_page
        self.stopping = False
        self._resolved: dict[str, str | None] = {}

        def patient() -> Reservation:
            return Reservation(service.budget, TIME_LIMIT, wait_seconds=settings.max_wait_seconds)

        def impatient() -> Reservation:
            return Reservation(service.budget, TIME_LIMIT, wait_seconds=0)

        def light() -> Reservation:
            return LightReservation(service.budget, TIME_LIMIT)

        self.heavy = BoundedExecutor("heavy", settings.max_running or CORES, patient)
        self.loading = BoundedExecutor("loading", CORES, patient)
        self.light = BoundedExecutor("light", 2 * CORES, light, urgent=True, overflow=self.loading)
        self.submitting = BoundedExecutor("submitting", 2 * CORES, impatient, urgent=True)
        self.drawing = BoundedExecutor("drawing", 1, patient)
        self.lanes = (self.heavy, self.loading, self.light, self.submitting, self.drawing)

    def url(self, path: str) -> str:
        """One of the server's paths, as callers reach it."""
        return self.service.settings.root_path + path

    def resolve(self, ref: str) -> str | None:
        """The id behind a ref, if that can be known without waiting; otherwise ask `models.get` on a thread.

        It is looked up once for all the requests that run in this turn of the event loop. Those had arrived before
        the lookup, so each still sees every move that was acknowledged before it was sent.
        """
        if ref not in self._resolved:
            self._resolved[ref] = self.service.models.lookup(ref)
            asyncio.get_running_loop().call_soon(self._resolved.pop, ref)
        return self._resolved[ref]


async def _context(request: Request) -> Context:
    return call_of(request).context


Ctx = Annotated[Context, Depends(_context)]


async def offload[T](request: Request, work: Callable[[], T], lane: BoundedExecutor | None = None) -> T:
    """Run work on a thread. It stops at its next checkpoint if the caller hangs up, so read the body first.

    Work in the light lane may be begun twice, so it must reserve its memory before it changes anything.
    """
    lane = lane or call_of(request).context.heavy
    try:
        return await _run(request, work, lane)
    except HeldUp:
        if lane.overflow is None:
            raise
    return await _run(request, work, lane.overflow)


async def _run[T](request: Request, work: Callable[[], T], lane: BoundedExecutor) -> T:
    reservation = lane.new_reservation()

    def run() -> T:
        reservation.restart()
        reply_size = 0
        try:
            with supervised(reservation), full_disk_refused():
                reservation.check()
                result = work()
            if isinstance(result, Response) and len(result.body) > PIECE_BYTES:
                reply_size = len(result.body)
            return result
        except (Problem, Cancelled) as refusal:
            # Its traceback would keep the work's arrays, unreserved, until the next collection of garbage.
            refusal.__context__ = None
            raise refusal.with_traceback(None) from None
        finally:
            reservation.release(keep=reply_size)

    def stop(_: object) -> None:
        reservation.cancelled = True
        task.cancel()

    def release_once_finished() -> None:
        """A large reply keeps its share until it has been sent. The work may also outlast a call that is cut off."""
        task.add_done_callback(lambda _: reservation.release())

    task = lane.start(run)
    call_of(request).when_done.append(release_once_finished)
    hang_up = asyncio.create_task(until_hung_up(request))
    hang_up.add_done_callback(stop)
    try:
        return await lane.result(task)
    except asyncio.CancelledError:
        if hang_up.done():
            raise Cancelled from None
        raise
    finally:
        hang_up.cancel()


async def until_hung_up(request: Request) -> None:
    """Anything left of the body is discarded."""
    with suppress(Exception):
        while (await request.receive())["type"] != "http.disconnect":
            pass
