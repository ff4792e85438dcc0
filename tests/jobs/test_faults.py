"""Whatever goes wrong with one job, it ends, and the others go on."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from types import SimpleNamespace

import pytest
from polars.exceptions import PanicException

from statserve.errors import InvalidInput, Unavailable
from statserve.jobs.runner import Runner
from statserve.jobs.starting import Lane
from tests.servers import eventually
from tests.storage.services import open_service

IDLE_POOL = SimpleNamespace(slots=0, unavailable_reason=None, close=lambda: None)


@pytest.fixture
def start(tmp_path):
    """A runner of jobs that all raise one error."""
    with ExitStack() as stack:
        service = open_service(stack, tmp_path)

        def start(error):
            def work(*_):
                raise error

            lane = Lane(("fit",), work, ThreadPoolExecutor(1), capacity=2, batched=False)
            runner = Runner(
                service.jobs, service.budget, [lane], open_pool=lambda: IDLE_POOL, on_one_core=nullcontext, patience=60
            )
            runner.start()
            stack.callback(runner.stop)
            return service.jobs

        yield start


def test_a_panic_in_a_library_fails_the_job(start):
    jobs = start(PanicException("out of bounds"))
    job = jobs.add("fit", b"{}", 1, []).id
    assert eventually(lambda: jobs.get(job).error).code == "internal_error"


def test_an_ending_that_cannot_be_recorded_holds_up_no_other(start, monkeypatch):
    jobs = start(InvalidInput("no_rows", "There are no rows."))
    fail = jobs.fail
    refused = []

    def fail_all_but_the_first(job_id, cause):
        if job_id in refused or not refused:
            refused.append(job_id)
            raise Unavailable("database_unavailable", "The database is not answering.")
        fail(job_id, cause)

    monkeypatch.setattr(jobs, "fail", fail_all_but_the_first)
    first = jobs.add("fit", b"{}", 1, []).id
    eventually(lambda: refused)
    second = jobs.add("fit", b"{}", 1, []).id
    eventually(lambda: jobs.status(second) == "failed")
    monkeypatch.undo()
    eventually(lambda: jobs.status(first) == "failed")
