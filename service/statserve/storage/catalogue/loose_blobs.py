"""The rows of files in a shared store that belong to no item.

A file is listed here before it is written, and leaves in the transaction that adds its item. So the store itself is
never searched for leftovers, and a file whose row has expired is safe to delete: its item can no longer be added.
"""

from sqlalchemy import delete, insert, select

from statserve.storage.catalogue.database import Database
from statserve.storage.catalogue.schema import loose_blobs


class LooseBlobRows:
    def __init__(self, database: Database) -> None:
        self._database = database

    def expect(self, key: str, seconds: float) -> None:
        """The file is about to be written, and its item has this long to be added."""
        self._database.write(insert(loose_blobs).values(blob=key, expires=self._database.clock() + seconds))

    def adopt(self, key: str) -> bool:
        """The file now belongs to an item. False if it is too late."""
        in_time = loose_blobs.c.expires > self._database.clock()
        return self._database.write(delete(loose_blobs).where(loose_blobs.c.blob == key, in_time)) > 0

    def abandon(self, key: str) -> None:
        with self._database.transaction():
            self.forget(key)
            self._database.write(insert(loose_blobs), blob=key, expires=0)

    def expired(self) -> list[str]:
        """In a transaction, so that no item that adopts one of them is about to commit."""
        query = select(loose_blobs.c.blob).where(loose_blobs.c.expires <= self._database.clock())
        with self._database.transaction():
            return self._database.column(query)

    def forget(self, key: str) -> None:
        self._database.write(delete(loose_blobs).where(loose_blobs.c.blob == key))
