"""The record of every job, which any worker of any server can read."""

import logging
from functools import partial
from typing import Any

import orjson
from pydantic import Field

from statserve.errors import Conflict, NotFound, Problem, TooLarge, TooManyRequests
from statserve.runtime.control import hold
from statserve.settings import limits
from statserve.storage.catalogue.jobs import UNFINISHED, JobKind, JobRow, Status
from statserve.storage.catalogue.listing import Listing
from statserve.storage.store import Store, new_id, now
from statserve.values import Value, quoted

__all__ = ["UNFINISHED", "Failure", "Job", "JobKind", "JobStore", "Progress", "Status", "require_storable"]

MAX_RESULT_BYTES = 990 * 10**6  # neither database holds a value of over a gigabyte

logger = logging.getLogger(__name__)


class Progress(Value):
    """In batches."""

    done: int
    total: int


class Failure(Value):
    code: str
    detail: str


class Job(Value):
    id: str
    name: str | None
    kind: JobKind
    status: Status
    progress: Progress
    created_at: str
    finished_at: str | None
    error: Failure | None
    spec: dict[str, Any] = Field(description="The request that made it, which can be posted again as it is.")
    result: dict[str, Any] | None = Field(None, description="`{rows, notes}`, or a fit's model. Lists leave it out.")


class JobStore:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._catalogue = store.catalogue
        self._rows = store.catalogue.jobs

    def check_room(self) -> None:
        self.store.require_room()
        unfinished = self._rows.count_unfinished()
        limits().check("max_jobs", unfinished + 1, "unfinished jobs", "Wait for some, or cancel them.", TooManyRequests)

    def add(self, kind: JobKind, spec: bytes, total: int, datasets: list[str]) -> Job:
        row = JobRow(
            id=new_id("job"),
            kind=kind,
            status="queued",
            done=0,
            total=total,
            created_at=now(),
            finished_at=None,
            error=None,
            spec=spec,
        )
        with self._catalogue.transaction():
            self.check_room()
            for dataset_id in datasets:
                if self._catalogue.datasets.file(dataset_id) is None:
                    raise NotFound("unknown_dataset", f"The dataset {quoted(dataset_id)} does not exist any more.")
            self._rows.add(row, datasets)
        return _job(row)

    def get(self, job_id: str) -> Job:
        """Without its result."""
        return _job(self._row(job_id))

    def status(self, job_id: str) -> Status:
        """The cheap call, for polling."""
        if (status := self._rows.status(job_id)) is None:
            raise _unknown(job_id)
        return status

    def spec(self, job_id: str) -> bytes:
        """As JSON."""
        return self._row(job_id).spec

    def result(self, job_id: str) -> bytes:
        """As JSON, which is null unless the job has succeeded."""
        hold(self._rows.result_size(job_id))
        result = self._rows.result(job_id)
        if result is None and self._rows.status(job_id) is None:
            raise _unknown(job_id)
        return result or b"null"

    def page(self, limit: int, cursor: int | None, search: str = "") -> Listing[Job]:
        rows, following = self._rows.page(limit, cursor, search)
        return Listing([_job(row) for row in rows], following)

    def counts(self) -> dict[Status, int]:
        return self._rows.counts()

    def succeed(self, job_id: str, result: bytes) -> bool:
        """False if the job has already ended. A job gives the same result wherever it runs, so the first one counts."""
        with self._catalogue.transaction():
            return self._end(job_id, "succeeded", result=result)

    def fail(self, job_id: str, cause: Problem) -> None:
        with self.store.freeing():
            self._end(job_id, "failed", failure=Failure(code=cause.code, detail=cause.detail))

    def cancel(self, job_id: str) -> Job:
        with self.store.freeing():
            self._end(job_id, "cancelled")
            if (job := self.get(job_id)).status != "cancelled":
                raise Conflict("job_ended", f"{job_id} has already {job.status}, so there is nothing to cancel.")
            return job

    def delete(self, job_id: str) -> None:
        """An unfinished job stops too."""
        with self.store.freeing():
            if self.status(job_id) in UNFINISHED:
                self._end(job_id, "cancelled")
            self._rows.remove(job_id)
        self.store.reclaim_space()

    def _row(self, job_id: str) -> JobRow:
        if (row := self._rows.get(job_id)) is None:
            raise _unknown(job_id)
        return row

    def _end(self, job_id: str, status: Status, *, failure: Failure | None = None, result: bytes | None = None) -> bool:
        """Within a transaction."""
        error = failure.model_dump_json().encode() if failure else None
        if not self._rows.end(job_id, status, now(), error=error, result=result):
            return False
        facts = {"job": job_id, "status": status} | (failure.model_dump() if failure else {})
        self._catalogue.after_commit(partial(logger.info, "job ended", extra={"facts": facts}))
        return True


def require_storable(result: bytes) -> None:
    if len(result) > MAX_RESULT_BYTES:
        detail = f"The result has {len(result):,} bytes, and {MAX_RESULT_BYTES:,} can be stored. Ask for fewer points."
        raise TooLarge("result_too_large", detail)


def _job(row: JobRow) -> Job:
    spec = orjson.loads(row.spec)
    return Job(
        id=row.id,
        name=spec.get("name"),
        kind=row.kind,
        status=row.status,
        progress=Progress(done=row.done, total=row.total),
        created_at=row.created_at,
        finished_at=row.finished_at,
        error=Failure.model_validate_json(row.error) if row.error else None,
        spec=spec,
    )


def _unknown(job_id: str) -> NotFound:
    return NotFound("unknown_job", f"There is no job {quoted(job_id)}. GET /v1/jobs lists them.")
