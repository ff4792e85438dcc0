"""Runs the jobs in the catalogue. Every worker has a Runner, and the one that holds a file lock has the pool."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial

import orjson
from filelock import FileLock, Timeout

from statserve.errors import InsufficientStorage, Problem, Unavailable
from statserve.jobs.batches import Pool
from statserve.jobs.dispatch import Dispatcher, Run
from statserve.jobs.leases import RENEW_SECONDS, Leases
from statserve.jobs.starting import Lane, prepare_run
from statserve.jobs.status import PoolStatus
from statserve.runtime.control import Cancelled, supervised
from statserve.runtime.memory import Budget, Reservation
from statserve.runtime.periodic import Periodic
from statserve.storage.jobs import JobKind, JobStore, Progress, require_storable

TICK_SECONDS = 0.04
REPORT_SECONDS = 0.25
LOCK_POLL_SECONDS = 0.2
RETRY_SECONDS = 1
STOP_SECONDS = 10

logger = logging.getLogger(__name__)


class Runner:
    """A job fails after `patience` seconds of a pool that cannot run it."""

    # Only the runner that is elected has these.
    _pool: Pool
    _dispatcher: Dispatcher

    def __init__(
        self,
        jobs: JobStore,
        budget: Budget,
        lanes: Sequence[Lane],
        *,
        open_pool: Callable[[], Pool],
        on_one_core: Callable[[], AbstractContextManager[None]],
        patience: float,
    ) -> None:
        self._jobs = jobs
        self._store = jobs.store
        self._budget = budget
        self._lanes = lanes
        self._open_pool = open_pool
        self._on_one_core = on_one_core
        self._patience = patience
        self._leases = Leases(jobs)
        self._pool_status = PoolStatus(jobs.store.scratch)
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run_when_elected, name="jobs", daemon=True)
        self._elected = False
        self._reservations: dict[str, Reservation] = {}  # of the jobs that have begun
        self._endings: dict[str, Callable[[], object]] = {}  # those that the catalogue could not take yet
        self._reported: dict[str, int] = {}  # the batches done, as the catalogue was last told
        self._followed_marker: int | None = None  # the catalogue's `change_marker`; None makes the next poll look again
        self._ticked_at = 0.0
        self._reported_at = 0.0
        self._pool_available_at = 0.0
        self._claim_after = 0.0

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Look at the catalogue now. Changes by other workers are noticed by polling."""
        if self._elected:
            self._events.put(self._follow_catalogue)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(STOP_SECONDS)

    def _run_when_elected(self) -> None:
        lock = FileLock(self._store.root / "jobs.lock")
        while not self._stopping.is_set():
            with suppress(Timeout), lock.acquire(timeout=LOCK_POLL_SECONDS):
                self._run()

    def _run(self) -> None:
        # On a thread of its own, so that no lease lapses behind a long merge.
        upkeep = self._leases.keep_up if self._store.shared else self._leases.requeue_abandoned
        leasing = Periodic("leases", RENEW_SECONDS, partial(_guarded, upkeep))
        leasing.start()
        self._pool = self._open_pool()
        self._dispatcher = Dispatcher(self._pool, self._events.put, self._end)
        self._ticked_at = time.monotonic()
        self._elected = True
        while not self._stopping.is_set():
            with suppress(queue.Empty):
                _guarded(self._events.get(timeout=TICK_SECONDS))
            _guarded(self._dispatcher.fill)
            if time.monotonic() - self._ticked_at >= TICK_SECONDS:
                for step in (self._enforce_deadlines, self._record_endings, self._poll, self._report_progress):
                    _guarded(step)
        leasing.stop()
        for job_id in list(self._reservations):
            self._drop(job_id)
        _guarded(self._leases.release)
        self._pool.close()

    def _enforce_deadlines(self) -> None:
        now = time.monotonic()
        elapsed = now - self._ticked_at
        self._ticked_at = now
        reason = self._pool.unavailable_reason
        self._pool_status.report(reason)
        if reason is None:
            self._pool_available_at = now
        for run in list(self._dispatcher.runs):
            if reason or not run.in_flight:
                run.reservation.discount(elapsed)
            try:
                run.reservation.check()
                if now - max(self._pool_available_at, run.admitted_at) > self._patience:
                    waited = f"Waited {self._patience:g} seconds (STATSERVE_DASK_WAIT_SECONDS)."
                    raise Problem("cluster_unavailable", f"{reason} {waited}")
            except Problem as overdue:
                self._end(run, overdue)

    def _poll(self) -> None:
        marker = self._store.catalogue.database.change_marker()
        if marker != self._followed_marker:
            self._followed_marker = marker
            self._follow_catalogue()

    def _report_progress(self) -> None:
        begun = [run for run in self._dispatcher.runs if run.sent]
        is_due = time.monotonic() - self._reported_at > REPORT_SECONDS
        if not (is_due or any(run.job_id not in self._reported for run in begun)):
            return
        self._reported_at = time.monotonic()
        if moved := [run for run in begun if self._reported.get(run.job_id) != run.merged]:
            self._leases.advance({run.job_id: Progress(done=run.merged, total=run.total) for run in moved})
            self._reported |= {run.job_id: run.merged for run in moved}

    def _follow_catalogue(self) -> None:
        """Stop the jobs that are no longer ours, and begin as many others as there is room for."""
        try:
            owned = self._claim(self._leases.owned())
        except InsufficientStorage:
            self._followed_marker = None  # freeing the disk need not change the catalogue
            owned = self._leases.owned()
        for job_id in self._reservations.keys() - owned.keys():
            self._drop(job_id)
        for job_id, kind in owned.items():
            if job_id not in self._reservations and job_id not in self._endings:
                reservation = Reservation(self._budget, "max_job_seconds")
                self._reservations[job_id] = reservation
                lane = next(lane for lane in self._lanes if kind in lane.kinds)
                lane.threads.submit(self._begin, job_id, kind, lane, reservation)

    def _claim(self, owned: dict[str, JobKind]) -> dict[str, JobKind]:
        if self._store.unavailable_reason() or time.monotonic() < self._claim_after:
            self._followed_marker = None
            return owned
        waiting = set(self._leases.unclaimed_kinds())
        for lane in self._lanes:
            room = lane.capacity - sum(kind in lane.kinds for kind in owned.values())
            if room > 0 and waiting.intersection(lane.kinds):
                self._leases.claim(lane.kinds, room)
                owned = self._leases.owned()
        return owned

    def _begin(self, job_id: str, kind: JobKind, lane: Lane, reservation: Reservation) -> None:
        """On one of the lane's threads."""
        reservation.restart()
        try:
            with supervised(reservation):
                reservation.check()
                if not lane.batched:
                    self._leases.advance({job_id: Progress(done=0, total=1)})
                if work := lane.start(job_id, kind, self._jobs.spec(job_id)):
                    run = prepare_run(
                        job_id, work, reservation, budget=self._budget, pool=self._pool, on_one_core=self._on_one_core
                    )
            if work:
                self._events.put(partial(self._admit, run))
                return
        except Cancelled:
            pass
        except BaseException as error:  # a panic in a Rust library is no Exception
            self._events.put(partial(self._fail, job_id, error))
        reservation.release()
        self.wake()

    def _admit(self, run: Run) -> None:
        self._dispatcher.add(run)
        if run.reservation.cancelled:
            self._dismiss(run)

    def _end(self, run: Run, error: BaseException | None) -> None:
        try:
            if error:
                raise error
            result = orjson.dumps(run.gatherer.result(), option=orjson.OPT_SERIALIZE_NUMPY)
            require_storable(result)
        except BaseException as failure:
            self._fail(run.job_id, failure)
        else:
            self._conclude(run.job_id, partial(self._succeed, run.job_id, result))

    def _succeed(self, job_id: str, result: bytes) -> None:
        try:
            self._jobs.succeed(job_id, result)
        except InsufficientStorage as no_room:
            self._leases.fail(job_id, no_room)

    def _fail(self, job_id: str, error: BaseException) -> None:
        if isinstance(error, Unavailable):  # no fault of the job's
            self._claim_after = time.monotonic() + RETRY_SECONDS
            self._conclude(job_id, partial(self._leases.release, [job_id]))
            return
        if not isinstance(error, Problem):
            logger.error("a job failed", exc_info=error, extra={"facts": {"job": job_id}})
            error = Problem("internal_error", f"The job failed unexpectedly: {type(error).__name__}: {error}")
        self._conclude(job_id, partial(self._leases.fail, job_id, error))

    def _conclude(self, job_id: str, record_ending: Callable[[], object]) -> None:
        self._endings[job_id] = record_ending
        self._drop(job_id)
        self._record_endings()
        self.wake()

    def _record_endings(self) -> None:
        """Each by itself, as the catalogue may keep failing to take one of them, such as a huge result."""
        for job_id in list(self._endings):
            _guarded(partial(self._record_ending, job_id))

    def _record_ending(self, job_id: str) -> None:
        self._endings[job_id]()
        del self._endings[job_id]

    def _drop(self, job_id: str) -> None:
        """Stop whatever runs for the job, and free what it holds."""
        self._reported.pop(job_id, None)
        if reservation := self._reservations.pop(job_id, None):
            reservation.cancelled = True
        for run in [run for run in self._dispatcher.runs if run.job_id == job_id]:
            self._dismiss(run)

    def _dismiss(self, run: Run) -> None:
        self._dispatcher.remove(run)
        self._pool.withdraw(run.key)
        run.reservation.release()


def _guarded(step: Callable[[], object]) -> None:
    """The loop must outlive any fault in one step. With the disk full or the database down, it tries again later."""
    try:
        step()
    except InsufficientStorage, Unavailable:
        pass
    except BaseException:
        logger.exception("the job loop failed a step")
