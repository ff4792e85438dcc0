"""Measures how much memory a piece of work has really taken, for when its estimate was wrong or missing."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

READING_SECONDS = 0.02

_process = psutil.Process()
_running: set[Meter] = set()
_lock = threading.Lock()


class Meter:
    """Threads share one resident size, so its growth is put down to a piece of work only while that runs alone."""

    def __init__(self) -> None:
        self._baseline = 0
        self._growth = 0
        self._read_at = 0.0
        self._had_company = False

    @contextmanager
    def running(self) -> Iterator[None]:
        with _lock:
            _running.add(self)
            for meter in _running:
                meter._had_company |= len(_running) > 1
            self._baseline = _resident_bytes()
            self._read_at = time.monotonic()
        try:
            yield
        finally:
            with _lock:
                _running.discard(self)
                self._growth = 0

    def growth(self) -> int:
        """In bytes, as of a moment ago."""
        if self in _running and time.monotonic() - self._read_at > READING_SECONDS:
            with _lock:
                resident = _resident_bytes()
                if self._had_company:
                    self._baseline = max(self._baseline, resident - self._growth)
                self._growth = resident - self._baseline
                self._had_company = len(_running) > 1
                self._read_at = time.monotonic()
        return self._growth


def _resident_bytes() -> int:
    return _process.memory_info().rss
