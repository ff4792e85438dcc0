"""Reading an item that is slow to load, or on a machine that is short of something."""

import errno
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from statserve.errors import TooManyRequests, Unavailable
from statserve.runtime.control import supervised
from statserve.runtime.memory import Budget, LightReservation
from statserve.storage.cache import Cache, Entry
from tests.storage.services import add_line, open_service


def test_light_work_does_not_wait_for_anothers_long_load():
    cache = Cache(100)
    started = threading.Event()
    finish = threading.Event()

    def slow():
        started.set()
        finish.wait(10)
        return Entry("table", 1)

    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(cache.load, "key", slow)
        started.wait(60)
        patient = threads.submit(cache.load, "key", pytest.fail)
        with supervised(LightReservation(Budget(10**9), "max_request_seconds")), pytest.raises(TooManyRequests):
            cache.load("key", pytest.fail)
        finish.set()
        assert first.result() == patient.result() == "table"


def test_a_file_is_not_called_damaged_because_too_many_are_open(tmp_path, monkeypatch):
    def exhausted(*arguments, **options):
        raise OSError(errno.EMFILE, "Too many open files")

    with ExitStack() as stack:
        service = open_service(stack, tmp_path)
        dataset = add_line(service)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", exhausted)
            for read in (service.store.content, service.store.is_damaged):
                with pytest.raises(Unavailable):
                    read("datasets", dataset)
        assert not service.store.reported_damage
