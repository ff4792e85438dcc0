"""Child processes. Each starts fresh with one BLAS thread, yields the cores to requests, and ends with its parent."""

import importlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from loky import ProcessPoolExecutor

from statserve.runtime.garbage import starting_up

ONE_BLAS_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
PARENT_POLL_SECONDS = 0.25
AHEAD_OF_NEED_SECONDS = 30
NICEST = 19  # on Linux, such a process also leaves its core at once when a request wants it


def processes(count: int, preload: str, *, niceness: int) -> ProcessPoolExecutor:
    """A pool whose processes start, and import the module `preload`, at its first call."""
    # loky would take a large table for a leak, and replace the process.
    env = ONE_BLAS_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
    return ProcessPoolExecutor(count, initializer=begin_child, initargs=(os.getpid(), preload, niceness), env=env)


def ahead_of_need(start_children: Callable[[], object]) -> threading.Timer:
    """Not at once, as a server's first seconds should go to the requests that have been waiting for it."""
    timer = threading.Timer(AHEAD_OF_NEED_SECONDS, start_children)
    timer.daemon = True
    timer.start()
    return timer


def begin_child(parent: int, preload: str, niceness: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(niceness)
    if niceness == NICEST and sys.platform == "linux":
        with suppress(OSError):  # a sandbox may forbid it
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    exit_with_parent(parent)
    with starting_up():
        importlib.import_module(preload)


def exit_with_parent(parent: int) -> None:
    """End this process once `parent` is gone, even if it was killed with no warning."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
