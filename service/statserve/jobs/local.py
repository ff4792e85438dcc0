"""Processes on this machine."""

import os
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass
from pathlib import Path

from statserve.runtime.control import Cancelled
from statserve.runtime.processes import processes
from statserve.storage.store import full_disk_refused

NICENESS = 19  # jobs yield the cores to requests


@dataclass(frozen=True)
class _File:
    path: Path

    def fetch(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            raise Cancelled from None

    def withdrawn(self) -> bool:
        return not os.access(self.path, os.F_OK)


class LocalPool:
    trouble: str | None = None
    losses: tuple[type[BaseException], ...] = (BrokenExecutor,)

    def __init__(self, count: int, scratch: Path, preload: str) -> None:
        self._count, self._scratch, self._preload = count, scratch, preload
        self.slots = 2 * count  # a batch waits behind each running one, so no process idles between them
        self.executor: Executor = processes(count, preload, niceness=NICENESS)

    def share(self, job_id: str, content: bytes) -> _File:
        with full_disk_refused():
            (self._scratch / job_id).write_bytes(content)
        return _File(self._scratch / job_id)

    def withdraw(self, job_id: str) -> None:
        (self._scratch / job_id).unlink(missing_ok=True)

    def rebuild(self) -> None:
        self.close()
        self.executor = processes(self._count, self._preload, niceness=NICENESS)

    def close(self) -> None:
        self.executor.shutdown(wait=True, kill_workers=True)  # type: ignore[call-arg]
