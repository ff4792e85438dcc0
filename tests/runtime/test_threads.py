import threading

import pytest

from statserve.runtime import threads
from statserve.runtime.threads import parallel


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "CORES", 4)
    token = threads._serial.set(False)
    yield
    threads._serial.reset(token)


def test_results_keep_their_order_and_work_within_work_stays_on_its_thread():
    def of_item(item):
        return item, set(parallel(lambda _: threading.get_ident(), range(5))) == {threading.get_ident()}

    assert parallel(of_item, range(50)) == [(item, True) for item in range(50)]


def test_the_error_is_the_earliest_item_s_even_if_a_later_one_fails_sooner():
    later_has_failed, begun = threading.Event(), []

    def fail(item):
        begun.append(item)
        if item == 0:
            later_has_failed.wait(60)
        later_has_failed.set()
        raise ValueError(item)

    with pytest.raises(ValueError, match=r"^0$"):
        parallel(fail, range(100))
    assert len(begun) <= 4
