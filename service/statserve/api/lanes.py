"""The threads that requests' work runs on, in lanes, so that nothing light waits behind something heavy."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from statserve.errors import TooManyRequests
from statserve.runtime.memory import Reservation
from statserve.runtime.threads import give_way
from statserve.settings import limits


class BoundedExecutor:
    """Threads with a queue that is bounded in length and in time. Only the event loop may use it.

    Each piece of work gets a `new_reservation`. What finds no memory under it moves to the `overflow` lane, if any.
    """

    def __init__(
        self,
        name: str,
        threads: int,
        new_reservation: Callable[[], Reservation],
        *,
        urgent: bool = False,
        overflow: BoundedExecutor | None = None,
    ) -> None:
        self.name = name
        self.threads = threads
        self.load = 0  # running and waiting
        self.new_reservation = new_reservation
        self.overflow = overflow
        self._executor = ThreadPoolExecutor(threads, name, None if urgent else give_way)
        self._moved_at = 0.0

    @property
    def waiting(self) -> int:
        return max(self.load - self.threads, 0)

    def admit(self) -> None:
        """Refuse work that would make the queue too long."""
        waiting = self.load + 1 - self.threads
        limits().check("max_waiting", waiting, "requests would be waiting", "Try again shortly.", TooManyRequests)

    def start[T](self, work: Callable[[], T]) -> Future[T]:
        def run() -> T:
            self._moved_at = time.monotonic()
            return work()

        self.admit()
        return self._executor.submit(run)

    async def result[T](self, task: Future[T]) -> T:
        """It waits its turn for as long as the queue keeps moving."""
        loop = asyncio.get_running_loop()
        patience = limits().max_wait_seconds
        gave_up = False
        timer: asyncio.TimerHandle

        def give_up_if_stalled() -> None:
            nonlocal timer, gave_up
            left = self._moved_at + patience - time.monotonic()
            if left > 0:
                timer = loop.call_later(left, give_up_if_stalled)
            else:
                gave_up = task.cancel()  # which fails once it is running

        timer = loop.call_later(patience, give_up_if_stalled)
        self.load += 1
        try:
            return await asyncio.wrap_future(task)
        except asyncio.CancelledError:
            if not gave_up:
                raise
            detail = f"The queue has not moved for {patience:g} seconds (STATSERVE_MAX_WAIT_SECONDS)."
            raise TooManyRequests("queue_stalled", f"{detail} Try again shortly.") from None
        finally:
            self.load -= 1
            timer.cancel()
