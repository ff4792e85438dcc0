"""Stored tables."""

import io

import polars as pl
from pydantic import Field

from statserve.errors import Conflict, NotFound
from statserve.runtime.control import reserve
from statserve.storage.cache import Cache
from statserve.storage.store import Store, now
from statserve.tables.describing import Column, describe, described_table
from statserve.tables.table import Table
from statserve.tables.writing import PARQUET, write
from statserve.values import Note, Value, quoted

EXAMPLES = ("example-regression", "example-classes")


class DatasetInfo(Value):
    id: str
    name: str | None
    created_at: str
    n_rows: int
    seed: int | None = Field(None, description="Of a sample drawn from a population.")
    notes: list[Note]
    columns: list[Column]


class _Record(Value):
    info: DatasetInfo
    mixed_columns: dict[str, str] = Field(alias="strays")
    size: int


class Datasets:
    def __init__(self, store: Store, cache: Cache) -> None:
        self._store, self._cache = store, cache

    def add(self, dataset_id: str, table: Table, name: str | None, seed: int | None = None) -> DatasetInfo:
        frame = table.frame
        info = DatasetInfo(
            id=dataset_id,
            name=name,
            created_at=now(),
            n_rows=frame.height,
            seed=seed,
            columns=describe(table),
            notes=table.notes,
        )
        record = _Record(
            info=info, mixed_columns=dict(table.mixed_columns), size=int(frame.estimated_size()) + 1000 * frame.width
        )
        with self._store.adding("datasets", dataset_id, record.model_dump_json().encode(), write(frame, PARQUET)):
            pass
        self._cache.put(f"dataset {dataset_id}", table, record.size)
        return info

    def exists(self, dataset_id: str) -> bool:
        return self._store.record("datasets", dataset_id) is not None

    def info(self, dataset_id: str) -> DatasetInfo:
        return self._record(dataset_id).info

    def table(self, dataset_id: str) -> Table:
        def load() -> tuple[Table, int]:
            record = self._record(dataset_id)
            reserve(2 * record.size)
            if (content := self._store.content("datasets", dataset_id)) is None:
                raise _unknown(dataset_id)
            frame = pl.read_parquet(io.BytesIO(content))
            return described_table(frame, record.info.columns, record.mixed_columns), record.size

        if not self.exists(dataset_id):
            self._cache.drop(f"dataset {dataset_id}")
            raise _unknown(dataset_id)
        table: Table = self._cache.load(f"dataset {dataset_id}", load)
        return table

    def page(self, limit: int, cursor: int | None) -> tuple[list[DatasetInfo], str | None]:
        rows, after = self._store.page("record", "datasets WHERE 1", limit, cursor)
        return [_Record.model_validate_json(record).info for (record,) in rows], after

    def delete(self, dataset_id: str) -> None:
        self._record(dataset_id)
        if dataset_id in EXAMPLES:
            raise Conflict("example", f"{dataset_id} is an example, which the documentation relies on, so it stays.")
        with self._store.removing("datasets", dataset_id) as db:
            using = "SELECT id FROM jobs WHERE status IN ('queued', 'running') AND instr(datasets, ?)"
            if job := db.execute(using, (dataset_id,)).fetchone():
                raise Conflict("in_use", f"{dataset_id} is in use by the job {job[0]}. Wait for it, or cancel it.")
        self._cache.drop(f"dataset {dataset_id}")

    def _record(self, dataset_id: str) -> _Record:
        if (record := self._store.record("datasets", dataset_id)) is None:
            raise _unknown(dataset_id)
        return _Record.model_validate_json(record)


def _unknown(dataset_id: str) -> NotFound:
    return NotFound("unknown_dataset", f"There is no dataset {quoted(dataset_id)}. GET /v1/datasets lists them.")
