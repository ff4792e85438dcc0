"""The rows of datasets and of models: a record that describes each, and where its file is."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table, bindparam, delete, func, insert, or_, select

from statserve.storage.catalogue import records
from statserve.storage.catalogue.database import Database
from statserve.storage.catalogue.listing import Listing, dataset_is_named, every_word, holds, page, uses_dataset
from statserve.storage.catalogue.schema import aliases, datasets, models

_LISTED_RECORD = func.coalesce(models.c.listed_record, models.c.record)


@dataclass(frozen=True)
class StoredFile:
    key: str
    checksum: int


class ItemRows(ABC):
    def __init__(self, database: Database, table: Table) -> None:
        self._database = database
        self._table = table
        # Every request asks these, and building a query takes longer than running it.
        by_id = table.c.id == bindparam("item_id")
        self._select_record = select(table.c.record).where(by_id)
        self._select_file = select(table.c.blob, table.c.checksum).where(by_id)
        self._delete = delete(table).where(by_id)

    def add(self, item_id: str, file: StoredFile, record: bytes) -> None:
        columns = self._index_columns(record)
        self._database.write(
            insert(self._table), id=item_id, blob=file.key, checksum=file.checksum, record=record, **columns
        )

    def remove(self, item_id: str) -> None:
        self._database.write(self._delete, item_id=item_id)

    def record(self, item_id: str) -> bytes | None:
        record: bytes | None = self._database.scalar(self._select_record, item_id=item_id)
        return record

    def file(self, item_id: str) -> StoredFile | None:
        rows = self._database.rows(self._select_file, item_id=item_id)
        return StoredFile(*rows[0]) if rows else None

    def files(self) -> dict[str, StoredFile]:
        """Of every item, oldest first."""
        columns = self._table.c
        query = select(columns.id, columns.blob, columns.checksum).order_by(columns.seq)
        return {item_id: StoredFile(key, checksum) for item_id, key, checksum in self._database.rows(query)}

    def count(self) -> int:
        return int(self._database.scalar(select(func.count()).select_from(self._table)))

    @abstractmethod
    def _index_columns(self, record: bytes) -> records.IndexColumns: ...


class DatasetRows(ItemRows):
    def __init__(self, database: Database) -> None:
        super().__init__(database, datasets)

    def page(self, limit: int, cursor: int | None, search: str) -> Listing[bytes]:
        """Of records."""
        query = select(datasets.c.record).where(every_word(search, lambda word: holds(datasets.c.keywords, word)))
        rows, following = page(self._database, datasets, query, limit, cursor)
        return Listing([record for (record,) in rows], following)

    def _index_columns(self, record: bytes) -> records.IndexColumns:
        return records.dataset_columns(record)


class ModelRows(ItemRows):
    def __init__(self, database: Database) -> None:
        super().__init__(database, models)

    def page(self, limit: int, cursor: int | None, search: str, hidden: Collection[str]) -> Listing[bytes]:
        """Of records, without their confusion matrices."""

        def matches(word: str) -> ColumnElement[bool]:
            aliased = select(aliases.c.model).where(holds(func.lower(aliases.c.name), word))
            return or_(holds(models.c.keywords, word), dataset_is_named(models, word), models.c.id.in_(aliased))

        query = select(_LISTED_RECORD).where(models.c.id.not_in(hidden), every_word(search, matches))
        rows, following = page(self._database, models, query, limit, cursor)
        return Listing([record for (record,) in rows], following)

    def made_from(self, dataset_id: str, limit: int) -> dict[str, str | None]:
        """The newest models that were trained or tested on a dataset, with their names."""
        query = select(models.c.id, _LISTED_RECORD).where(uses_dataset(models, dataset_id))
        rows = page(self._database, models, query, limit, None).items
        return {model_id: records.name_in(record) for model_id, record in rows}

    def count_made_from(self, dataset_id: str) -> int:
        return int(self._database.scalar(select(func.count()).where(uses_dataset(models, dataset_id))))

    def _index_columns(self, record: bytes) -> records.IndexColumns:
        return records.model_columns(record)
