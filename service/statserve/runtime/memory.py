"""The memory that a worker's work shares, and each piece of work's reservation of memory and time."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from statserve.errors import InvalidInput, TooLarge, TooManyRequests
from statserve.runtime.control import Cancelled, Supervisor
from statserve.runtime.meter import Meter
from statserve.settings import beyond, limits

LIGHT_SHARE = 16  # light work may overdraw the budget by a sixteenth, so that a full budget does not stop it
MOST_LIGHT_BYTES = 32 * 2**20
UNMETERED_BYTES = 64 * 2**20  # thread stacks, late imports and what allocators keep
CANCEL_POLL_SECONDS = 0.2


class HeldUp(TooManyRequests):
    """Other work is in the way, for longer than this may wait."""


class NoMemoryNow(HeldUp):
    """The work would fit, but other work has the memory."""

    def __init__(self, size: int) -> None:
        detail = f"This needs {size:,} bytes of memory, which other work is using (STATSERVE_MAX_MEMORY_BYTES)."
        super().__init__("memory_busy", f"{detail} Try again shortly, or cancel a job.")


class Budget:
    """In bytes. `free` is below zero while the budget is overdrawn."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.free = total
        self.held_by_waiters = 0  # by work that is waiting for more
        self.granted_ever = 0  # only grows, and so tells how busy the worker has been
        self.changed = threading.Condition()


class Reservation(Supervisor):
    """`limit` names the setting that bounds the work's running time. Waiting for memory does not count.

    Work that allocates more than it reserved is charged at its next checkpoint, and stopped if that is too much.
    """

    def __init__(self, budget: Budget, limit: str, *, wait_seconds: float = math.inf) -> None:
        self._budget = budget
        self._limit = limit
        self._wait_seconds = wait_seconds
        self._lasting = 0  # the part of what is granted that is held until the work ends
        self._granted = 0
        self._meter = Meter()
        self.started = time.monotonic()
        self.cancelled = False

    def restart(self) -> None:
        """The work has waited for its turn, and begins now."""
        self.started = time.monotonic()

    def discount(self, seconds: float) -> None:
        """The work spent this long waiting, which does not count as running."""
        self.started += seconds

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._meter.running():
            yield

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled
        allowed = getattr(limits(), self._limit)
        if time.monotonic() - self.started > allowed:
            remedy = "Ask for less" if "job" in self._limit else "Ask for less, or fit with Prefer: respond-async"
            detail = f"The work ran past the limit of {allowed:g} seconds (STATSERVE_{self._limit.upper()}). {remedy}."
            raise InvalidInput("time_limit", detail)
        used = self._meter.growth() - UNMETERED_BYTES
        if used > self._granted:
            self._require_possible(used)
            with self._budget.changed:
                self._grant(used)  # it is allocated already, so waiting would free nothing

    def reserve(self, size: int) -> None:
        self._grow(self._lasting + size, self._wait_seconds)

    def try_reserve(self, size: int) -> bool:
        try:
            self._grow(self._lasting + size, wait_seconds=0)
        except NoMemoryNow:
            return False
        return True

    def start_over(self, size: int) -> None:
        self._shrink(self._lasting)
        self._grow(min(self._lasting + size, self._budget.total), self._wait_seconds)

    def hold(self, size: int) -> None:
        self.reserve(size)
        self._lasting += size

    def release(self, *, keep: int = 0) -> None:
        self._lasting = 0
        self._shrink(keep)

    def _shrink(self, size: int) -> None:
        with self._budget.changed:
            size = min(size, self._granted)
            self._budget.free += self._granted - size
            self._granted = size
            self._budget.changed.notify_all()

    def _grow(self, size: int, wait_seconds: float) -> None:
        if size <= self._granted:
            return
        self._require_possible(size)
        with self._budget.changed:
            if not self._fits(size):
                self._wait_for(size, wait_seconds)
            self._grant(size)

    def _require_possible(self, size: int) -> None:
        if size > self._budget.total:
            remedy = "Use fewer rows, columns or levels."
            raise beyond("max_memory_bytes", self._budget.total, size, "bytes of memory are needed", remedy, TooLarge)

    def _fits(self, size: int) -> bool:
        return size - self._granted <= self._budget.free

    def _wait_for(self, size: int, wait_seconds: float) -> None:
        budget = self._budget
        began = time.monotonic()
        held = self._granted
        if not wait_seconds:
            raise NoMemoryNow(size)
        budget.held_by_waiters += held
        try:
            # Two that each hold some and wait for more would wait for ever, so one of them goes ahead.
            while not (self._fits(size) or (held and size <= budget.free + budget.held_by_waiters)):
                left = began + wait_seconds - time.monotonic()
                if self.cancelled:
                    raise Cancelled
                if left <= 0:
                    raise NoMemoryNow(size)
                budget.changed.wait(min(left, CANCEL_POLL_SECONDS))
        finally:
            budget.held_by_waiters -= held
            self.discount(time.monotonic() - began)

    def _grant(self, size: int) -> None:
        more = max(size - self._granted, 0)
        self._budget.free -= more
        self._budget.granted_ever += more
        self._granted += more


class LightReservation(Reservation):
    """For work that must neither wait nor keep others waiting. It gets a little at once, or `NoMemoryNow`."""

    def __init__(self, budget: Budget, limit: str) -> None:
        super().__init__(budget, limit, wait_seconds=0)

    @contextmanager
    def running(self) -> Iterator[None]:
        yield  # too brief to meter

    def keep_waiting(self) -> None:
        raise HeldUp("item_busy", "What this needs is still being loaded. Try again shortly.")

    def _fits(self, size: int) -> bool:
        allowance = self._budget.total // LIGHT_SHARE
        is_little = size <= min(allowance, MOST_LIGHT_BYTES)
        return is_little and size - self._granted <= self._budget.free + allowance
