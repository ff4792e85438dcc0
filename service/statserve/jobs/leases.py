"""Which jobs are this runner's. It keeps renewing their leases, and takes over those of runners that have stopped."""

import time
from collections.abc import Collection, Mapping

from statserve.errors import Problem
from statserve.storage.jobs import JobKind, JobStore, Progress
from statserve.storage.store import new_id

LEASE_SECONDS = 20
RENEW_SECONDS = 4
# After an outage every lease has lapsed, and the runners that are alive need time to renew theirs.
GRACE_SECONDS = 2 * RENEW_SECONDS
MAX_INTERRUPTIONS = 3


class Leases:
    def __init__(self, jobs: JobStore) -> None:
        self._jobs = jobs
        self._store = jobs.store
        self._rows = jobs.store.catalogue.jobs
        self._owner = new_id("runner")
        self._renewed_at = time.monotonic()
        self._in_touch_since = time.monotonic()

    def owned(self) -> dict[str, JobKind]:
        """Oldest first."""
        return self._rows.owned_by(self._owner)

    def unclaimed_kinds(self) -> list[JobKind]:
        return self._rows.unclaimed_kinds()

    def claim(self, kinds: Collection[JobKind], count: int) -> None:
        self._rows.claim(self._owner, kinds, count, LEASE_SECONDS)

    def keep_up(self) -> None:
        """To be called every RENEW_SECONDS, where servers share the store."""
        if self.owned():
            with self._store.catalogue.transaction():
                self._rows.renew(self._owner, LEASE_SECONDS)
        now = time.monotonic()
        if now - self._renewed_at > GRACE_SECONDS:
            self._in_touch_since = now
        self._renewed_at = now
        if now - self._in_touch_since >= GRACE_SECONDS:
            self.requeue_abandoned()

    def requeue_abandoned(self) -> None:
        """An embedded store has one runner at a time, so there any other owner is dead, whatever its lease says."""
        if not self._rows.abandoned(self._owner, expired_only=self._store.shared):
            return
        # A job that keeps being interrupted may be the cause.
        hopeless = Problem("interrupted", f"The server died {MAX_INTERRUPTIONS} times while running this job.")
        with self._store.freeing():
            for job_id in self._rows.abandoned(self._owner, expired_only=self._store.shared):
                if self._rows.requeue(job_id, interrupted=True) >= MAX_INTERRUPTIONS:
                    self._jobs.fail(job_id, hopeless)

    def advance(self, progress: Mapping[str, Progress]) -> None:
        with self._store.catalogue.transaction():
            for job_id, batches in progress.items():
                self._rows.advance(self._owner, job_id, batches.done, batches.total)

    def fail(self, job_id: str, cause: Problem) -> None:
        """Unless the job has passed to another runner, which may fare better."""
        with self._store.freeing():
            if job_id in self.owned():
                self._jobs.fail(job_id, cause)

    def release(self, job_ids: Collection[str] | None = None) -> None:
        """Leave these jobs, or all, for any runner to start again."""
        with self._store.freeing():
            for job_id in self.owned():
                if job_ids is None or job_id in job_ids:
                    self._rows.requeue(job_id, interrupted=False)
