"""Processes on this machine."""

import os
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from statserve.runtime.control import Cancelled
from statserve.runtime.processes import processes
from statserve.storage.disk import full_disk_refused

NICENESS = 19  # jobs yield the cores to requests
SLOTS_PER_PROCESS = 2  # a batch waits behind each running one, so no process idles between them


@dataclass(frozen=True)
class _PayloadFile:
    path: Path

    def open(self) -> IO[bytes]:
        try:
            return self.path.open("rb")
        except FileNotFoundError:
            raise Cancelled from None

    def withdrawn(self) -> bool:
        return not os.access(self.path, os.F_OK)


class LocalPool:
    unavailable_reason: str | None = None
    losses: tuple[type[BaseException], ...] = (BrokenExecutor,)

    def __init__(self, count: int, scratch: Path, preload: str) -> None:
        self._scratch = scratch
        self._preload = preload
        self.local_processes = count
        self.slots = SLOTS_PER_PROCESS * count
        self.executor: Executor = processes(count, preload, niceness=NICENESS)

    def share(self, job_id: str, pickled: bytes) -> _PayloadFile:
        path = self._scratch / job_id
        try:
            with full_disk_refused():
                path.write_bytes(pickled)
        except BaseException:
            self.withdraw(job_id)
            raise
        return _PayloadFile(path)

    def withdraw(self, job_id: str) -> None:
        (self._scratch / job_id).unlink(missing_ok=True)

    def rebuild(self) -> None:
        self.close()
        self.executor = processes(self.local_processes, self._preload, niceness=NICENESS)

    def close(self) -> None:
        self.executor.shutdown(wait=True, kill_workers=True)  # type: ignore[call-arg]
