"""The rows of jobs and of their results. A runner owns a job for as long as it keeps renewing the lease."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, case, delete, func, insert, or_, select, true, update

from statserve.storage.catalogue import records
from statserve.storage.catalogue.database import Database
from statserve.storage.catalogue.listing import Listing, dataset_is_named, every_word, holds, page, uses_dataset
from statserve.storage.catalogue.schema import jobs, results

JobKind = Literal["simulation", "comparison", "fit"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

UNFINISHED = ("queued", "running")


class JobRow(NamedTuple):
    id: str
    kind: JobKind
    status: Status
    done: int
    total: int
    created_at: str
    finished_at: str | None
    error: bytes | None
    spec: bytes


_BY_ID = jobs.c.id == bindparam("job_id")
_IS_UNFINISHED = or_(*(jobs.c.status == status for status in UNFINISHED))
_SELECT_ROWS = select(*(jobs.c[name] for name in JobRow._fields))
_SELECT_ROW = _SELECT_ROWS.where(_BY_ID)
_SELECT_STATUS = select(jobs.c.status).where(_BY_ID)
_SELECT_RESULT = select(results.c.result).where(results.c.job == bindparam("job_id"))
_SELECT_RESULT_SIZE = _SELECT_RESULT.with_only_columns(func.length(results.c.result))
_SELECT_OWNED = select(jobs.c.id, jobs.c.kind).where(_IS_UNFINISHED, jobs.c.owner == bindparam("runner"))
_SELECT_UNCLAIMED_KINDS = select(jobs.c.kind).where(jobs.c.status == "queued", jobs.c.owner.is_(None)).distinct()


class JobRows:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: JobRow, datasets: list[str]) -> None:
        columns = records.job_columns(row.id, row.kind, row.spec, datasets)
        self._database.write(insert(jobs), **row._asdict(), **columns, interruptions=0)

    def get(self, job_id: str) -> JobRow | None:
        rows = self._database.rows(_SELECT_ROW, job_id=job_id)
        return JobRow(*rows[0]) if rows else None

    def status(self, job_id: str) -> Status | None:
        status: Status | None = self._database.scalar(_SELECT_STATUS, job_id=job_id)
        return status

    def result(self, job_id: str) -> bytes | None:
        result: bytes | None = self._database.scalar(_SELECT_RESULT, job_id=job_id)
        return result

    def result_size(self, job_id: str) -> int:
        return int(self._database.scalar(_SELECT_RESULT_SIZE, job_id=job_id) or 0)

    def page(self, limit: int, cursor: int | None, search: str) -> Listing[JobRow]:
        def matches(word: str) -> ColumnElement[bool]:
            return or_(holds(jobs.c.keywords, word), jobs.c.status == word, dataset_is_named(jobs, word))

        rows, following = page(self._database, jobs, _SELECT_ROWS.where(every_word(search, matches)), limit, cursor)
        return Listing([JobRow(*row) for row in rows], following)

    def counts(self) -> dict[Status, int]:
        query = select(jobs.c.status, func.count().label("n")).group_by(jobs.c.status)
        return {row.status: row.n for row in self._database.rows(query)}

    def count_unfinished(self) -> int:
        return int(self._database.scalar(select(func.count()).where(_IS_UNFINISHED)))

    def using(self, dataset_id: str) -> dict[str, str | None]:
        """The unfinished jobs that need a dataset, with their names."""
        query = select(jobs.c.id, jobs.c.spec).where(_IS_UNFINISHED, uses_dataset(jobs, dataset_id))
        return {row.id: records.name_in(row.spec) for row in self._database.rows(query.order_by(jobs.c.seq))}

    def end(self, job_id: str, status: Status, at: str, *, error: bytes | None, result: bytes | None) -> bool:
        """False if the job had already ended, so only one ending is ever recorded."""
        ending = {"status": status, "error": error, "finished_at": at, "owner": None, "lease_expires": None}
        done = jobs.c.total if status == "succeeded" else jobs.c.done
        with self._database.transaction():
            ended = self._update(and_(jobs.c.id == job_id, _IS_UNFINISHED), done=done, **ending) > 0
            if ended and result is not None:
                self._database.write(insert(results), job=job_id, result=result)
        return ended

    def remove(self, job_id: str) -> None:
        """With its result."""
        self._database.write(delete(jobs).where(_BY_ID), job_id=job_id)

    def owned_by(self, owner: str) -> dict[str, JobKind]:
        rows = self._database.rows(_SELECT_OWNED.order_by(jobs.c.seq), runner=owner)
        return {row.id: row.kind for row in rows}

    def unclaimed_kinds(self) -> list[JobKind]:
        return self._database.column(_SELECT_UNCLAIMED_KINDS)

    def claim(self, owner: str, kinds: Collection[JobKind], count: int, seconds: float) -> None:
        """The oldest jobs that nobody owns."""
        unclaimed = select(jobs.c.id).where(jobs.c.status == "queued", jobs.c.owner.is_(None), jobs.c.kind.in_(kinds))
        oldest = unclaimed.order_by(jobs.c.seq).limit(count)
        self._update(jobs.c.id.in_(oldest), owner=owner, lease_expires=self._database.clock() + seconds)

    def renew(self, owner: str, seconds: float) -> None:
        self._update(and_(_IS_UNFINISHED, jobs.c.owner == owner), lease_expires=self._database.clock() + seconds)

    def advance(self, owner: str, job_id: str, done: int, total: int) -> None:
        self._update(and_(jobs.c.id == job_id, jobs.c.owner == owner), status="running", done=done, total=total)

    def abandoned(self, owner: str, *, expired_only: bool) -> list[str]:
        """The jobs of other owners."""
        expired = jobs.c.lease_expires < self._database.clock() if expired_only else true()
        return self._database.column(select(jobs.c.id).where(_IS_UNFINISHED, jobs.c.owner != owner, expired))

    def requeue(self, job_id: str, *, interrupted: bool) -> int:
        """Leave the job for any runner to start again. Returns how often it has been interrupted while running."""
        added = case((jobs.c.status == "running", int(interrupted)), else_=0)
        unclaimed = {"status": "queued", "done": 0, "owner": None, "lease_expires": None}
        with self._database.transaction():
            self._update(jobs.c.id == job_id, interruptions=jobs.c.interruptions + added, **unclaimed)
            return int(self._database.scalar(select(jobs.c.interruptions).where(jobs.c.id == job_id)))

    def export(self, job_id: str) -> dict[str, Any]:
        """Every column that another catalogue needs. An unfinished job will start again there."""
        row = dict(self._database.rows(select(jobs).where(jobs.c.id == job_id))[0]._mapping)
        del row["seq"], row["owner"], row["lease_expires"]
        if row["status"] in UNFINISHED:
            row |= {"status": "queued", "done": 0}
        return row

    def restore(self, columns: dict[str, Any], result: bytes | None) -> None:
        with self._database.transaction():
            self._database.write(insert(jobs), **columns)
            if result is not None:
                self._database.write(insert(results), job=columns["id"], result=result)

    def ids(self) -> list[str]:
        """Oldest first."""
        return self._database.column(select(jobs.c.id).order_by(jobs.c.seq))

    def _update(self, where: ColumnElement[bool], **values: Any) -> int:
        return self._database.write(update(jobs).where(where).values(**values))
