import platform
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statserve.errors import TooLarge
from statserve.runtime.allocator import IdleTrimmer
from statserve.runtime.control import Cancelled, checkpoint, supervised
from statserve.runtime.memory import Budget, LightReservation, NoMemoryNow, Reservation
from statserve.runtime.meter import READING_SECONDS
from tests.servers import eventually

MB = 10**6
LIMIT = "max_request_seconds"


def test_what_is_held_adds_up_and_steps_do_not():
    budget = Budget(100)
    work = Reservation(budget, LIMIT)
    work.hold(20)
    work.hold(10)
    work.reserve(50)
    work.reserve(40)
    assert budget.free == 20
    with pytest.raises(TooLarge, match="101 bytes"):
        work.reserve(71)
    work.release(keep=5)
    assert budget.free == 95


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["hold", "reserve", "release"]), st.integers(0, 200))))
def test_the_budget_is_overdrawn_by_a_sixteenth_at_most_and_all_comes_back(steps):
    budget = Budget(160)
    works = [Reservation(budget, LIMIT, wait_seconds=0) for _ in range(2)]
    works += [LightReservation(budget, LIMIT) for _ in range(2)]
    for which, verb, size in steps:
        try:
            works[which].release() if verb == "release" else getattr(works[which], verb)(size >> 4 * (which > 1))
        except NoMemoryNow, TooLarge:
            works[which].release()
        assert -10 <= budget.free <= 160
    for work in works:
        work.release()
    assert budget.free == 160


def test_with_the_budget_taken_light_work_goes_on_and_other_waits_end():
    budget = Budget(160)
    Reservation(budget, LIMIT).reserve(160)
    LightReservation(budget, LIMIT).reserve(10)
    with pytest.raises(NoMemoryNow):
        Reservation(budget, LIMIT, wait_seconds=0.01).reserve(1)
    cancelled = Reservation(budget, LIMIT)
    cancelled.cancelled = True
    with pytest.raises(Cancelled):
        cancelled.reserve(1)


def test_two_that_each_hold_half_and_want_more_both_finish_and_a_third_waits():
    budget = Budget(100)
    works = [Reservation(budget, LIMIT) for _ in range(2)]
    for work in works:
        work.hold(50)

    def finish(work):
        work.reserve(30)
        work.release()

    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(finish, works[0])
        eventually(lambda: budget.held_by_waiters)
        assert not Reservation(budget, LIMIT).try_reserve(1)
        threads.submit(finish, works[1]).result(60)
        first.result(60)
    assert budget.free == 100


def allocate(size):
    block = b"1" * size
    time.sleep(2 * READING_SECONDS)
    checkpoint()
    return block


def test_memory_that_was_never_reserved_is_charged_and_then_refused():
    budget = Budget(200 * MB)
    with supervised(Reservation(budget, LIMIT)):
        blocks = [allocate(170 * MB)]
        assert budget.free < 130 * MB
        with pytest.raises(TooLarge):
            blocks.append(allocate(170 * MB))


def test_work_is_not_charged_for_what_another_allocates():
    budget = Budget(10 * MB)
    with supervised(Reservation(budget, LIMIT)):
        with supervised(Reservation(Budget(10**10), LIMIT)):
            block = allocate(170 * MB)
        allocate(0)
        allocate(0)
    assert block
    assert budget.free == budget.total


def test_starting_over_frees_the_steps_and_asks_for_no_more_than_could_be():
    budget = Budget(100)
    work = Reservation(budget, LIMIT, wait_seconds=0)
    work.hold(10)
    work.reserve(50)
    work.start_over(20)
    assert budget.free == 70
    work.start_over(500)
    assert budget.free == 0


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators give memory back unasked")
def test_freed_memory_goes_back_to_the_system_once_the_worker_is_idle():
    budget = Budget(1000 * MB)
    trim = IdleTrimmer(budget)
    Reservation(budget, LIMIT).reserve(200 * MB)
    blocks = [b"1" * size for size in [100_000] * 2000]
    del blocks[:-1]  # the last one keeps the heap from shrinking
    trim()
    while_busy = psutil.Process().memory_info().rss
    trim()
    assert while_busy - psutil.Process().memory_info().rss > 150 * MB
