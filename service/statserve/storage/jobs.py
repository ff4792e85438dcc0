"""The record of every job, in the catalogue, where any worker can read it."""

import sqlite3
from typing import Any, Literal

import orjson
from pydantic import Field

from statserve.errors import Conflict, NotFound, Problem, TooManyRequests
from statserve.settings import limits
from statserve.storage.store import Store, new_id, now
from statserve.values import Value, quoted

JobKind = Literal["simulation", "comparison", "fit"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

MOST_INTERRUPTIONS = 3
UNFINISHED = ("queued", "running")
_COLUMNS = "id, kind, status, done, total, created_at, finished_at, error"


class Progress(Value):
    """In batches."""

    done: int
    total: int


class Failure(Value):
    code: str
    detail: str


class Job(Value):
    id: str
    kind: JobKind
    status: Status
    progress: Progress
    created_at: str
    finished_at: str | None
    error: Failure | None
    result: dict[str, Any] | None = Field(None, description="`{rows, notes}`, or a fit's model. Lists leave it out.")


class JobStore:
    def __init__(self, store: Store) -> None:
        self.store = store

    def check_room(self) -> None:
        self.store.require_room()
        unfinished = sum(count for status, count in self.counts().items() if status in UNFINISHED)
        limits().check("max_jobs", unfinished + 1, "unfinished jobs", "Wait for some, or cancel them.", TooManyRequests)

    def add(self, kind: JobKind, spec: bytes, total: int, datasets: list[str]) -> Job:
        job_id = new_id("job")
        with self.store.transaction() as db:
            self.check_room()
            if gone := [each for each in datasets if self.store.record("datasets", each) is None]:
                raise NotFound("unknown_dataset", f"The dataset {quoted(gone[0])} has just been deleted.")
            db.execute(
                "INSERT INTO jobs (id, kind, status, total, created_at, datasets, spec)"
                " VALUES (?, ?, 'queued', ?, ?, ?, ?)",
                (job_id, kind, total, now(), " ".join(datasets), spec),
            )
            return self.get(job_id)

    def get(self, job_id: str) -> Job:
        """Without its result."""
        if not (row := self.store.db.execute(f"SELECT {_COLUMNS} FROM jobs WHERE id = ?", (job_id,)).fetchone()):
            raise NotFound("unknown_job", f"There is no job {quoted(job_id)}. GET /v1/jobs lists them.")
        return _job(*row)

    def spec(self, job_id: str) -> bytes:
        return self._one("SELECT spec FROM jobs WHERE id = ?", job_id) or b"null"

    def result(self, job_id: str) -> bytes:
        """As JSON."""
        return self._one("SELECT result FROM results WHERE job = ?", job_id) or b"null"

    def page(self, limit: int, cursor: int | None) -> tuple[list[Job], str | None]:
        rows, after = self.store.page(_COLUMNS, "jobs WHERE 1", limit, cursor)
        return [_job(*row) for row in rows], after

    def counts(self) -> dict[str, int]:
        return dict(self.store.db.execute("SELECT status, count(*) FROM jobs GROUP BY status"))

    def unfinished(self) -> dict[str, JobKind]:
        return dict(self.store.db.execute(f"SELECT id, kind FROM jobs WHERE status IN {UNFINISHED} ORDER BY seq"))

    def advance(self, done: dict[str, int]) -> None:
        with self.store.transaction() as db:
            update = f"UPDATE jobs SET status = 'running', done = ? WHERE id = ? AND status IN {UNFINISHED}"
            db.executemany(update, [(count, job_id) for job_id, count in done.items()])

    def succeed(self, db: sqlite3.Connection, job_id: str, result: bytes) -> bool:
        """Within a transaction. False if the job has ended some other way."""
        if ended := _end(db, job_id, "succeeded"):
            db.execute("UPDATE jobs SET done = total WHERE id = ?", (job_id,))
            db.execute("INSERT INTO results VALUES (?, ?)", (job_id, result))
        return ended

    def fail(self, job_id: str, cause: Problem) -> None:
        with self.store.transaction(freeing=True) as db:
            _end(db, job_id, "failed", cause)

    def cancel(self, job_id: str) -> Job:
        with self.store.transaction(freeing=True) as db:
            _end(db, job_id, "cancelled")
            if (job := self.get(job_id)).status != "cancelled":
                raise Conflict("job_ended", f"{job_id} has already {job.status}, so there is nothing to cancel.")
            return job

    def delete(self, job_id: str) -> None:
        """An unfinished job stops too."""
        with self.store.transaction(freeing=True) as db:
            self.get(job_id)
            db.execute("DELETE FROM jobs WHERE id = ?", (job_id,))
            db.execute("DELETE FROM results WHERE job = ?", (job_id,))

    def requeue(self, crashed: bool) -> None:
        """Have the running jobs start again. One that keeps being interrupted may be the cause, so it fails."""
        cause = Problem("interrupted", f"The server died {MOST_INTERRUPTIONS} times while running this job.")
        with self.store.transaction(freeing=True) as db:
            again = "status = 'queued', done = 0, interruptions = interruptions + ?"
            db.execute(f"UPDATE jobs SET {again} WHERE status = 'running'", (crashed,))
            hopeless = "SELECT id FROM jobs WHERE status = 'queued' AND interruptions >= ?"
            for (job_id,) in db.execute(hopeless, (MOST_INTERRUPTIONS,)).fetchall():
                _end(db, job_id, "failed", cause)

    def trouble(self) -> str | None:
        """Why batches cannot run at present, if they cannot."""
        trouble: str | None = self._one("SELECT value FROM facts WHERE name = ?", "trouble")
        return trouble

    def report_trouble(self, trouble: str | None) -> None:
        with self.store.transaction() as db:
            db.execute("REPLACE INTO facts VALUES ('trouble', ?)", (trouble,))

    def _one(self, query: str, key: str) -> Any:
        row = self.store.db.execute(query, (key,)).fetchone()
        return row[0] if row else None


def _end(db: sqlite3.Connection, job_id: str, status: Status, cause: Problem | None = None) -> bool:
    error = cause and orjson.dumps({"code": cause.code, "detail": cause.detail})
    update = f"UPDATE jobs SET status = ?, error = ?, finished_at = ? WHERE id = ? AND status IN {UNFINISHED}"
    return db.execute(update, (status, error, now(), job_id)).rowcount > 0


def _job(
    job_id: str,
    kind: JobKind,
    status: Status,
    done: int,
    total: int,
    created: str,
    finished: str | None,
    error: bytes | None,
) -> Job:
    failure = Failure.model_validate_json(error) if error else None
    progress = Progress(done=done, total=total)
    return Job(
        id=job_id, kind=kind, status=status, progress=progress, created_at=created, finished_at=finished, error=failure
    )
