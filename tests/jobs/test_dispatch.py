from collections import deque
from concurrent.futures import Future
from types import SimpleNamespace

from statserve.jobs import dispatch
from statserve.jobs.dispatch import Dispatcher, Run

SECONDS = {"long": 1.0, "short": 0.01}  # of a batch


def test_a_job_of_short_batches_does_not_wait_for_a_long_batch_before_each(monkeypatch):
    now, queue, ended = 0.0, deque(), {}
    monkeypatch.setattr(dispatch, "time", SimpleNamespace(monotonic=lambda: now))

    def submit(key, _):
        queue.append((key, Future()))
        return queue[-1][1]

    def end(run, error):
        ended[run.key] = now, error
        dispatcher.remove(run)

    dispatcher = Dispatcher(SimpleNamespace(slots=2, losses=(), submit=submit), lambda step: step(), end)
    for key in SECONDS:
        dispatcher.add(Run(key, key, None, None, 40, SimpleNamespace(add=lambda *_: None), None))
        dispatcher.fill()
    while queue:
        key, future = queue.popleft()
        now += SECONDS[key]
        future.set_result(None)
        dispatcher.fill()
    assert ended["short"][0] < 6
    assert [error for _, error in ended.values()] == [None, None]
