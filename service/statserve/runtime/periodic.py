"""A chore that a thread repeats for as long as the worker lives."""

import logging
import threading
from collections.abc import Callable

logger = logging.getLogger(__name__)


class Periodic:
    """The chore runs at once, and again `seconds` after each time that it ends, even if it failed."""

    def __init__(self, name: str, seconds: float, chore: Callable[[], object]) -> None:
        self._seconds = seconds
        self._chore = chore
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=name, daemon=True)
        self.ran_once = threading.Event()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """A chore that is under way is not waited for, as it may be waiting on a network."""
        self._stopping.set()

    def _repeat(self) -> None:
        while not self._stopping.is_set():
            try:
                self._chore()
            except Exception:
                logger.exception("a chore failed", extra={"facts": {"chore": self._thread.name}})
            self.ran_once.set()
            self._stopping.wait(self._seconds)
