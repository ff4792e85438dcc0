"""Child processes for work that would hold the GIL, or whose memory cannot be known beforehand."""

import os
import pkgutil
import queue
import secrets
from concurrent.futures import BrokenExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from statserve.errors import InvalidInput, Problem
from statserve.jobs.local import processes
from statserve.operations.handover import discard, packed, unpacked
from statserve.runtime.control import checkpoint, reserve
from statserve.storage.store import full_disk_refused

RETIRED_ABOVE = 2**30  # a child that has grown so large is replaced, which gives its memory back


class Sandbox:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._idle: queue.LifoQueue[Any] = queue.LifoQueue()

    def prepare(self) -> None:
        """Start a child ahead of need."""
        self._idle.put(_child())

    def run(self, function: str, *arguments: Any) -> Any:
        """Call `module:name` in a child. It is paused whenever it outgrows its reservation, and killed if refused."""
        scratch = self._scratch / secrets.token_hex(8)
        try:
            with full_disk_refused():
                return unpacked(self._supervise(function, arguments, scratch))
        finally:
            discard(scratch)

    def _supervise(self, function: str, arguments: tuple[Any, ...], scratch: Path) -> Any:
        executor, process = self._take()
        try:
            baseline, reserved = process.memory_info().rss, 0
            future = executor.submit(_call, function, packed(arguments, scratch), scratch)
            while not wait([future], timeout=0.02).done:
                checkpoint()
                if 2 * (grown := process.memory_info().rss - baseline) > reserved:
                    process.suspend()
                    reserve(reserved := 2 * grown + 2**20)
                    process.resume()
            if not isinstance(future.exception(), Problem):
                future.result()
            worn = process.memory_info().rss > RETIRED_ABOVE
        except BaseException as error:
            with suppress(psutil.Error):
                process.kill()
            executor.shutdown(wait=False)
            if isinstance(error, BrokenExecutor | psutil.Error):
                detail = "The process that handled this input died. It is damaged, or far larger than it looks."
                raise InvalidInput("damaged_file", detail) from error
            raise
        if worn:
            executor.shutdown(wait=False)
        self._idle.put(_child() if worn else executor)
        return future.result()

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().shutdown(wait=True, kill_workers=True)

    def _take(self) -> tuple[Any, psutil.Process]:
        with suppress(queue.Empty, BrokenExecutor):
            executor = self._idle.get_nowait()
            return executor, psutil.Process(executor.submit(os.getpid).result())
        executor = _child()
        return executor, psutil.Process(executor.submit(os.getpid).result())


def _child() -> Any:
    return processes(1, "statserve.tables.reading", niceness=2)


def _call(function: str, arguments: bytes | Path, scratch: Path) -> bytes | Path:
    return packed(pkgutil.resolve_name(function)(*unpacked(arguments)), scratch)
