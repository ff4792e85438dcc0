"""How work in any layer is stopped between its steps, and asks for memory before it allocates.

`hold` is for memory that lasts until the work ends, and adds up. `reserve` is for the peak of one step, on top of that.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar


class Cancelled(Exception):
    """Nobody wants the result any more."""


class Supervisor:
    """Watches over one piece of work. This one allows everything."""

    def running(self) -> AbstractContextManager[None]:
        """For as long as the work runs in this process."""
        return nullcontext()

    def check(self) -> None:
        """Raise if the work was cancelled, is overdue, or has outgrown the memory limit."""

    def keep_waiting(self) -> None:
        """As `check`, for work that another thread is holding up. It also raises if the work may not wait."""
        self.check()

    def reserve(self, size: int) -> None:
        """Wait until a step may use this many bytes, or raise if it may not."""

    def try_reserve(self, size: int) -> bool:
        """As `reserve`, but False in place of a wait."""
        return True

    def start_over(self, size: int) -> None:
        """Give back what steps have reserved, and wait for this many bytes, or for all that there could be."""

    def hold(self, size: int) -> None:
        """As `reserve`, for bytes that stay in use through all later steps."""


_supervisor = ContextVar("supervisor", default=Supervisor())  # noqa: B039 - it has no state


def checkpoint() -> None:
    _supervisor.get().check()


def keep_waiting() -> None:
    _supervisor.get().keep_waiting()


def reserve(size: int) -> None:
    _supervisor.get().reserve(size)


def try_reserve(size: int) -> bool:
    return _supervisor.get().try_reserve(size)


def start_over(size: int) -> None:
    _supervisor.get().start_over(size)


def hold(size: int) -> None:
    _supervisor.get().hold(size)


@contextmanager
def supervised(supervisor: Supervisor) -> Iterator[None]:
    token = _supervisor.set(supervisor)
    try:
        with supervisor.running():
            yield
    finally:
        _supervisor.reset(token)
