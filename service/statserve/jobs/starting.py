"""How a job begins: planned into batches, with memory reserved for every process that will hold it."""

import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass

from statserve.jobs.batches import Payload, Pool, Work
from statserve.jobs.dispatch import Run
from statserve.runtime.memory import Budget, Reservation
from statserve.settings import limits
from statserve.storage.jobs import JobKind
from statserve.storage.store import new_id

# A job spreads over more than one process only while that leaves a quarter of the budget for requests.
SPREAD_SHARE = 0.75


@dataclass(frozen=True)
class Lane:
    """Kinds of job that begin on the same threads, and of which at most `capacity` run at once.

    `start` turns a job's id, kind and specification into batches. If the lane is not `batched`, it does the whole job.
    """

    kinds: tuple[JobKind, ...]
    start: Callable[[str, JobKind, bytes], Work | None]
    threads: ThreadPoolExecutor
    capacity: int
    batched: bool


def prepare_run(
    job_id: str,
    work: Work,
    reservation: Reservation,
    *,
    budget: Budget,
    pool: Pool,
    on_one_core: Callable[[], AbstractContextManager[None]],
) -> Run:
    """Wait for the job's memory, and offer its payload to the pool."""
    reservation.reserve(work.memory)
    pickled = pickle.dumps(Payload(work, limits(), on_one_core), protocol=pickle.HIGHEST_PROTOCOL)
    per_process = work.memory + len(pickled)
    useful_processes = max(min(pool.local_processes, work.total), 1)
    affordable_processes = max(int(SPREAD_SHARE * budget.total // per_process), 1)
    n_processes = min(useful_processes, affordable_processes)
    key = new_id(job_id)  # an earlier attempt at the job may still be winding down
    payload = pool.share(key, pickled, n_processes)
    del pickled
    try:
        reservation.reserve(min(n_processes * per_process, budget.total))
        max_in_flight = n_processes if n_processes < useful_processes else None
        return Run(job_id, key, reservation, payload, work.total, work.gatherer(), max_in_flight)
    except BaseException:
        pool.withdraw(key)
        raise
