"""Blocks of work, shared among the cores.

BLAS runs on one thread, and block boundaries never depend on the number of cores, so neither do results.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context

import scipy.linalg  # noqa: F401 - loads scipy's own BLAS, so that the limit below reaches it
from loky import cpu_count
from threadpoolctl import threadpool_limits

from statserve.runtime.control import checkpoint

CORES: int = cpu_count()
BACKGROUND_NICENESS = 8

threadpool_limits(1, user_api="blas")
_serial = ContextVar("serial", default=CORES == 1)


def give_way() -> None:
    """Put this thread, and those it starts, behind predictions. Only Linux gives each thread a priority of its own."""
    if sys.platform == "linux":
        os.nice(BACKGROUND_NICENESS)


@contextmanager
def serial() -> Iterator[None]:
    """Keep to the calling thread, because the other cores have work of their own."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


def parallel[T, R](function: Callable[[T], R], items: Sequence[T], *, worthwhile: bool = True) -> list[R]:
    """`function` of each item, in order, with a checkpoint before each. If some fail, the first one's error is raised.

    The calling thread takes its share. Its helpers are new, so that they have its priority.
    """
    if len(items) < 2 or not worthwhile or _serial.get():
        return [_after_checkpoint(function, item) for item in items]
    pending = enumerate(items)
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}

    def work() -> None:
        for place, item in pending:
            try:
                results[place] = _after_checkpoint(function, item)
            except BaseException as error:
                errors[place] = error
                deque(pending, maxlen=0)  # leaves nothing for any thread

    _on_threads(work, min(CORES, len(items)))
    try:
        if errors:
            raise errors[min(errors)]
    finally:
        errors.clear()  # their tracebacks lead back here
    return [results[place] for place in range(len(items))]


def _after_checkpoint[T, R](function: Callable[[T], R], item: T) -> R:
    checkpoint()
    return function(item)


def _on_threads(work: Callable[[], None], count: int) -> None:
    with serial():
        helpers = [threading.Thread(target=copy_context().run, args=(work,)) for _ in range(count - 1)]
        for helper in helpers:
            helper.start()
        work()
    for helper in helpers:
        helper.join()


def blocks(n: int, size: int) -> list[slice]:
    """Slices of `size` items, and at least one, that cover `range(n)`."""
    size = max(size, 1)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]
