"""Why a server's pool cannot run batches. It is a file, as one worker has the pool and any may be asked."""

import logging
from contextlib import suppress
from pathlib import Path

logger = logging.getLogger(__name__)


class PoolStatus:
    def __init__(self, scratch: Path) -> None:
        self._path = scratch / "pool-unavailable"

    def unavailable_reason(self) -> str | None:
        try:
            return self._path.read_text()
        except FileNotFoundError:
            return None

    def report(self, reason: str | None) -> None:
        if reason == self.unavailable_reason():
            return
        with suppress(OSError):  # a full disk is reported in its own right
            if reason is None:
                self._path.unlink()
            else:
                draft = self._path.with_suffix(".draft")
                draft.write_text(reason)
                draft.replace(self._path)
                logger.warning("jobs cannot run", extra={"facts": {"cause": reason}})
