"""Knowing that a remote service is down, so that calls are refused at once and no thread is left waiting on it."""

import logging
import threading
import time
from collections.abc import Callable

from statserve.errors import Unavailable

SLOW_SECONDS = 3  # a probe that takes longer is an outage

logger = logging.getLogger(__name__)


class Outage:
    """A circuit breaker. One thread calls `probe` over and over, and the last probe decides for everyone else."""

    def __init__(self, code: str, service: str) -> None:
        self._code = code
        self._service = service
        self._failed = False
        self._prober: int | None = None
        self._probe_began: float | None = None

    @property
    def reason(self) -> str | None:
        began = self._probe_began
        slow = began is not None and time.monotonic() - began > SLOW_SECONDS
        return f"{self._service} is not answering." if self._failed or slow else None

    def refuse_if_down(self) -> None:
        if self.reason and threading.get_ident() != self._prober:
            raise self.refusal(cause=None)

    def refusal(self, *, cause: str | None) -> Unavailable:
        """The cause may name hosts and users, so it goes to the log and the command line, and not to callers."""
        refusal = Unavailable(self._code, f"{self._service} is not answering. Try again shortly.")
        if cause is not None:
            cause = " ".join(cause.split())
            refusal.add_note(f"({cause})")
            if not self._failed:
                logger.warning("%s failed", self._service.lower(), extra={"facts": {"cause": cause}})
        return refusal

    def probe(self, call: Callable[[], object]) -> None:
        self._prober = threading.get_ident()
        self._probe_began = time.monotonic()
        try:
            call()
        except Unavailable:
            self._failed = True
        else:
            if self._failed:
                logger.info("%s is back", self._service.lower())
            self._failed = False
        finally:
            self._probe_began = None
