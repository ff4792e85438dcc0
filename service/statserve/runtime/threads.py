"""Blocks of work, shared among the cores.

BLAS runs on one thread, and block boundaries never depend on the number of cores, so neither do results.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

import scipy.linalg  # noqa: F401 - loads scipy's own BLAS, so that the limit below reaches it
from loky import cpu_count
from threadpoolctl import threadpool_limits

from statserve.runtime.control import checkpoint

T = TypeVar("T")
R = TypeVar("R")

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


def parallel(function: Callable[[T], R], items: Sequence[T], *, worthwhile: bool = True) -> list[R]:
    """`function` of each item, in order, with a checkpoint before each."""

    def step(item: T) -> R:
        checkpoint()
        return function(item)

    if len(items) < 2 or not worthwhile or _serial.get():
        return [step(item) for item in items]
    with serial():
        context = copy_context()
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(lambda item: context.copy().run(step, item), items))


def blocks(n: int, size: int) -> list[slice]:
    """Slices of `size` items, and at least one, that cover `range(n)`."""
    size = max(size, 1)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]
