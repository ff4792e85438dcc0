import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import polars as pl
import psutil
import pytest

from statserve.errors import InvalidInput, TooLarge, Unavailable
from statserve.runtime.control import supervised
from statserve.runtime.memory import Budget, Reservation
from statserve.runtime.sandbox import Sandbox
from statserve.settings import Limits
from tests.servers import eventually, process

MB = 10**6


@pytest.fixture
def sandbox(tmp_path):
    with closing(Sandbox(tmp_path, preload="os")) as opened:
        yield opened
    assert not list(tmp_path.iterdir())


def allocating(size, then="pass"):
    return "builtins:exec", f"import sys, time; sys.held = b'1' * {size}; {then}"


@pytest.mark.parametrize(
    ("limit", "size", "kept"), [(None, 400 * MB, True), (None, 1100 * MB, False), (1000 * MB, 400 * MB, False)]
)
def test_a_child_is_replaced_once_it_keeps_too_much(sandbox, monkeypatch, limit, size, kept):
    monkeypatch.setattr("statserve.settings._limits", Limits(max_memory_bytes=limit))
    first = sandbox.run("os:getpid")
    sandbox.run(*allocating(size))
    assert (sandbox.run("os:getpid") == first) == kept


def test_several_large_frames_cross_whole(sandbox):
    frames = [pl.DataFrame({"x": np.arange(200_000) + start}) for start in (0, 7)]
    assert all(back.equals(sent) for back, sent in zip(sandbox.run("builtins:list", frames), frames, strict=True))


def test_a_frame_is_reserved_before_it_is_taken_over(sandbox, monkeypatch):
    monkeypatch.setattr("statserve.runtime.sandbox.try_reserve", lambda size: True)  # the child's own growth
    budget = Budget(1000 * MB)
    with supervised(Reservation(budget, "max_request_seconds")):
        frame = sandbox.run("builtins:eval", "__import__('polars').select(x=__import__('polars').int_range(10**6))")
    assert budget.total - budget.free >= frame.estimated_size() == 8 * MB


@pytest.mark.parametrize(("number", "problem"), [(signal.SIGKILL, Unavailable), (signal.SIGUSR1, InvalidInput)])
def test_only_a_crash_is_blamed_on_the_input(sandbox, number, problem):
    with pytest.raises(problem):
        sandbox.run("signal:raise_signal", number)
    assert sandbox.run("builtins:abs", -1) == 1


def test_the_death_of_an_idle_child_fails_nothing(sandbox):
    child = psutil.Process(sandbox.run("os:getpid"))
    child.kill()
    eventually(lambda: child.status() == psutil.STATUS_ZOMBIE and child.num_threads() == 1)
    assert sandbox.run("builtins:abs", -1) == 1


def test_a_child_that_outgrows_the_limit_is_killed(sandbox):
    child = sandbox.run("os:getpid")
    with supervised(Reservation(Budget(100 * MB), "max_request_seconds")), pytest.raises(TooLarge):
        sandbox.run(*allocating(200 * MB, then="time.sleep(60)"))
    assert not psutil.pid_exists(child)


def test_no_child_is_kept_while_its_memory_is_awaited(sandbox):
    budget = Budget(500 * MB)
    job = Reservation(budget, "max_job_seconds")
    job.reserve(budget.total)
    child = sandbox.run("os:getpid")

    def read():
        with supervised(Reservation(budget, "max_request_seconds")):
            return sandbox.run(*allocating(50 * MB, then=f"import os; time.sleep(60 * (os.getpid() == {child}))"))

    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(read)
        eventually(lambda: not psutil.pid_exists(child))
        assert not reading.done()
        job.release()
        assert reading.result() is None


def test_a_busy_child_ends_when_its_parent_is_killed(tmp_path):
    script = (
        "import pathlib; from statserve.runtime.sandbox import Sandbox;"
        f"sandbox = Sandbox(pathlib.Path({str(tmp_path)!r}), preload='os');"
        "sandbox.run('builtins:exec', 'import os, time; print(os.getpid(), flush=True); time.sleep(600)')"
    )
    with process([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        os.kill(parent.pid, signal.SIGKILL)

        def has_ended():
            try:
                return child.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        eventually(has_ended)
