"""Gives freed memory back to the system once a worker is idle. While it is busy, keeping that memory is quicker."""

import ctypes

from statserve.runtime.memory import Budget

IDLE_SECONDS = 5
WORTHWHILE_BYTES = 64 * 2**20
# glibc raises its thresholds as far as these by itself, but only if it happens to free a block of that size.
LARGEST_REUSED_BLOCK = 32 * 2**20
KEPT_BYTES = 64 * 2**20

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_library = ctypes.CDLL(None)
_malloc_trim = getattr(_library, "malloc_trim", None)  # only glibc has it, and only glibc needs it


def reuse_freed_memory() -> None:
    """Or each array of a few megabytes is asked of the system anew, a page at a time."""
    if _malloc_trim:
        _library.mallopt(_M_MMAP_THRESHOLD, LARGEST_REUSED_BLOCK)
        _library.mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)


def trim() -> None:
    if _malloc_trim:
        _malloc_trim(0)


class IdleTrimmer:
    """Call it every `IDLE_SECONDS`."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._granted_at_last_call = 0
        self._granted_at_last_trim = 0

    def __call__(self) -> None:
        granted = self._budget.granted_ever
        is_idle = granted - self._granted_at_last_call < WORTHWHILE_BYTES
        self._granted_at_last_call = granted
        if is_idle and granted - self._granted_at_last_trim >= WORTHWHILE_BYTES:
            self._granted_at_last_trim = granted
            trim()
