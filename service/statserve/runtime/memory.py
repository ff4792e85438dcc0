"""Each piece of work's claim on memory and time."""

import threading
import time

from statserve.errors import InvalidInput, TooLarge
from statserve.runtime.control import Cancelled, Supervisor
from statserve.settings import beyond, limits


class Budget:
    """The working memory that all of a worker's work shares."""

    def __init__(self, total: int) -> None:
        self.total = self.free = total
        self.changed = threading.Condition()


class Reservation(Supervisor):
    """`limit` names the setting that bounds the work's running time. Waiting for memory does not count."""

    def __init__(self, budget: Budget, limit: str) -> None:
        self._budget, self._limit = budget, limit
        self._held = 0
        self.started = time.monotonic()
        self.cancelled = False

    def restart(self) -> None:
        """The work has waited for its turn, and begins now."""
        self.started = time.monotonic()

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled
        if time.monotonic() - self.started > (allowed := getattr(limits(), self._limit)):
            remedy = "Ask for less" if "job" in self._limit else "Ask for less, or fit with Prefer: respond-async"
            detail = f"The work ran past the limit of {allowed:g} seconds (STATSERVE_{self._limit.upper()}). {remedy}."
            raise InvalidInput("time_limit", detail)

    def reserve(self, size: int) -> None:
        budget = self._budget
        if size <= self._held:
            return
        if size > budget.total:
            remedy = "Use fewer rows, columns or levels."
            raise beyond("max_memory_bytes", budget.total, size, "bytes of memory are needed", remedy, TooLarge)
        # Two claims that each held some and waited for more would wait for ever.
        self.release()
        began = time.monotonic()
        with budget.changed:
            while budget.free < size and not self.cancelled:
                budget.changed.wait(0.2)
            if self.cancelled:
                raise Cancelled
            budget.free -= size
            self._held = size
        self.started += time.monotonic() - began

    def release(self) -> None:
        with self._budget.changed:
            self._budget.free += self._held
            self._held = 0
            self._budget.changed.notify_all()
