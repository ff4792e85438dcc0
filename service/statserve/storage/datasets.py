"""Stored tables."""

import io

import polars as pl
from pydantic import Field

from statserve.errors import Conflict, NotFound
from statserve.runtime.control import reserve
from statserve.storage.blobs import Content
from statserve.storage.cache import Cache, Entry
from statserve.storage.catalogue.listing import Listing
from statserve.storage.dependents import MODELS_SHOWN, Dependents, references
from statserve.storage.disk import full_disk_refused
from statserve.storage.store import Store, new_id, now
from statserve.tables.describing import Column, described_table
from statserve.tables.storing import TableSummary, summarize
from statserve.tables.table import Table
from statserve.tables.writing import write_parquet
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
    size: int  # in memory


class Datasets:
    def __init__(self, store: Store, cache: Cache) -> None:
        self._store = store
        self._catalogue = store.catalogue
        self._cache = cache

    def add(self, dataset_id: str, table: Table, name: str | None, seed: int | None = None) -> DatasetInfo:
        summary = summarize(table)
        draft = self._store.scratch / new_id("draft")
        try:
            with full_disk_refused(), draft.open("wb") as file:
                write_parquet(table.frame, file)
            info = self.add_file(dataset_id, draft, summary, name, seed)
        finally:
            draft.unlink(missing_ok=True)
        self._cache.put(_cache_key(dataset_id), Entry(table, summary.size))
        return info

    def add_file(
        self, dataset_id: str, parquet: Content, summary: TableSummary, name: str | None, seed: int | None = None
    ) -> DatasetInfo:
        info = DatasetInfo(
            id=dataset_id,
            name=name,
            created_at=now(),
            n_rows=summary.n_rows,
            seed=seed,
            columns=summary.columns,
            notes=summary.notes,
        )
        record = _Record(info=info, mixed_columns=summary.mixed_columns, size=summary.size)
        with self._store.adding("datasets", dataset_id, record.model_dump_json().encode(), parquet):
            return info

    def exists(self, dataset_id: str) -> bool:
        return self._catalogue.datasets.file(dataset_id) is not None

    def info(self, dataset_id: str) -> DatasetInfo:
        return self._record(dataset_id).info

    def info_if_stored(self, dataset_id: str) -> DatasetInfo | None:
        """For a model's dataset, which may be deleted at any moment."""
        try:
            return self.info(dataset_id)
        except NotFound:
            return None

    def table(self, dataset_id: str) -> Table:
        key = _cache_key(dataset_id)
        if not self.exists(dataset_id):
            self._cache.drop(key)
            raise _unknown(dataset_id)
        table: Table | None = self._cache.get(key)
        if table is not None:
            return table
        record = self._record(dataset_id)
        reserve(2 * record.size)  # before the cache's lock, so that nobody is kept waiting behind a wait for memory
        loaded: Table = self._cache.load(key, lambda: Entry(self._read(record), record.size))
        return loaded

    def page(self, limit: int, cursor: int | None, search: str = "") -> Listing[DatasetInfo]:
        records, following = self._catalogue.datasets.page(limit, cursor, search)
        return Listing([_Record.model_validate_json(record).info for record in records], following)

    def dependents(self, dataset_id: str) -> Dependents:
        if not self.exists(dataset_id):
            raise _unknown(dataset_id)
        return Dependents(
            models=references(self._catalogue.models.made_from(dataset_id, MODELS_SHOWN)),
            n_models=self._catalogue.models.count_made_from(dataset_id),
            jobs=references(self._catalogue.jobs.using(dataset_id)),
        )

    def delete(self, dataset_id: str) -> None:
        refuse_example(dataset_id)
        with self._store.freeing():
            if not self.exists(dataset_id):
                raise _unknown(dataset_id)
            if job_id := next(iter(self._catalogue.jobs.using(dataset_id)), None):
                raise Conflict("in_use", f"{dataset_id} is in use by the job {job_id}. Wait for it, or cancel it.")
            self._store.remove("datasets", dataset_id)
        self._cache.drop(_cache_key(dataset_id))

    def _record(self, dataset_id: str) -> _Record:
        if (record := self._catalogue.datasets.record(dataset_id)) is None:
            raise _unknown(dataset_id)
        return _Record.model_validate_json(record)

    def _read(self, record: _Record) -> Table:
        if (content := self._store.content("datasets", record.info.id)) is None:
            raise _unknown(record.info.id)
        return described_table(pl.read_parquet(io.BytesIO(content)), record.info.columns, record.mixed_columns)


def refuse_example(item_id: str) -> None:
    if item_id in EXAMPLES:
        raise Conflict("example", f"{item_id} is an example, which the documentation relies on, so it stays.")


def _cache_key(dataset_id: str) -> str:
    """An example's dataset and model have the same id."""
    return f"dataset {dataset_id}"


def _unknown(dataset_id: str) -> NotFound:
    return NotFound("unknown_dataset", f"There is no dataset {quoted(dataset_id)}. GET /v1/datasets lists them.")
