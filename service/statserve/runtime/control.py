"""How work in any layer is stopped between its steps, and asks for memory before it allocates."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Cancelled(Exception):
    """Nobody wants the result any more."""


class Supervisor:
    """Watches over one piece of work. This one allows everything."""

    def check(self) -> None:
        """Raise if the work was cancelled or is overdue."""

    def reserve(self, size: int) -> None:
        """Wait until the work may use this many bytes in all, or raise if it never may."""


_supervisor = ContextVar("supervisor", default=Supervisor())  # noqa: B039 - it has no state


def checkpoint() -> None:
    _supervisor.get().check()


def reserve(size: int) -> None:
    _supervisor.get().reserve(size)


@contextmanager
def supervised(supervisor: Supervisor) -> Iterator[None]:
    token = _supervisor.set(supervisor)
    try:
        yield
    finally:
        _supervisor.reset(token)


def give_way() -> None:
    """Put this thread, and those it starts, behind predictions. Only Linux gives each thread a priority of its own."""
    if sys.platform == "linux":
        os.nice(8)


def exit_with_parent(parent: int) -> None:
    """End this process once `parent` is gone, even if it was killed with no warning."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
