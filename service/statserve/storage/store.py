"""A catalogue and a blob store, kept in step: an item has both its row and its file, or does not exist."""

import io
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

from statserve.errors import Conflict
from statserve.storage import disk
from statserve.storage.blobs import BlobStore, Content, Kind, checksum_of, checksum_of_file
from statserve.storage.catalogue import Catalogue
from statserve.storage.catalogue.items import StoredFile
from statserve.storage.catalogue.refs import LocalRefs


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Store(ABC):
    """`root` is this server's own folder, and `scratch` the part of it that is emptied at every start."""

    shared: ClassVar[bool]  # whether other servers may be at work in it
    catalogue: Catalogue
    blobs: BlobStore
    refs: LocalRefs

    def __init__(self, root: Path) -> None:
        self.root = root
        self.scratch = root / "tmp"
        self.reported_damage: set[str] = set()  # the items whose files could not be read, for the audit to look into

    @abstractmethod
    def prepare(self) -> list[Path]:
        """Create, check or upgrade the store, before any worker starts. Returns the files that it has set aside."""

    def start(self) -> None:  # noqa: B027
        """Begin a worker's upkeep."""

    def close(self) -> None:
        self.catalogue.database.close()

    def unavailable_reason(self) -> str | None:
        return None

    def refs_changed(self) -> None:  # noqa: B027
        """Within a transaction that moves or deletes an alias, or deletes a model."""

    def model_loaded(self, model_id: str) -> None:  # noqa: B027
        """From now on `refs` must know this model, for as long as it exists."""

    def reclaim_space(self) -> None:  # noqa: B027
        """After large rows have been deleted."""

    @abstractmethod
    def freeing(self) -> AbstractContextManager[object]:
        """A transaction that frees room, and so must succeed on a full disk."""

    @abstractmethod
    def writing(self, kind: Kind, item_id: str, content: Content) -> AbstractContextManager[str]:
        """Write a file and give its key. If the block fails, the file goes, unless the item was added after all."""

    @abstractmethod
    def adopt(self, key: str) -> None:
        """Within the transaction that adds the item of a file from `writing`."""

    @abstractmethod
    def discard(self, key: str) -> None:
        """Within the transaction that removes the file's item."""

    def require_room(self, size: int = 0) -> None:
        disk.require_room(self.root, size)

    @contextmanager
    def adding(self, kind: Kind, item_id: str, record: bytes, content: Content) -> Iterator[None]:
        """Make the file durable, and then commit the row, together with whatever the block changes."""
        source = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
        with ThreadPoolExecutor(1) as aside:
            checksum = aside.submit(checksum_of_file, source)
            with self.writing(kind, item_id, content) as key, self.catalogue.transaction():
                if self.catalogue.items[kind].file(item_id):
                    raise Conflict("already_exists", f"{item_id} has just been stored by another server.")
                self.adopt(key)
                self.catalogue.items[kind].add(item_id, StoredFile(key, checksum.result()), record)
                yield

    def remove(self, kind: Kind, item_id: str) -> None:
        """Within `freeing`. The file goes once the row's removal is committed."""
        rows = self.catalogue.items[kind]
        if file := rows.file(item_id):
            rows.remove(item_id)
            self.discard(file.key)

    def size(self, kind: Kind, item_id: str) -> int:
        """Of an item's file, in bytes, so that memory can be reserved before it is read."""
        file = self.catalogue.items[kind].file(item_id)
        return self.blobs.size(file.key) if file else 0

    def content(self, kind: Kind, item_id: str) -> bytes | None:
        """An item's file, or None if the item has been deleted."""
        rows = self.catalogue.items[kind]
        if (file := rows.file(item_id)) is None:
            return None
        content = self.blobs.get(file.key)
        if content is not None and checksum_of([content]) == file.checksum:
            return content
        if rows.file(item_id) is None:  # it was deleted while it was being read
            return None
        self.reported_damage.add(item_id)
        raise Conflict(
            "damaged_item", f"The stored file of {item_id} is damaged or gone. Restore it, or delete {item_id}."
        )

    def is_damaged(self, kind: Kind, item_id: str) -> bool:
        rows = self.catalogue.items[kind]
        file = rows.file(item_id)
        if file is None or self.blobs.checksum(file.key) == file.checksum:
            return False
        return rows.file(item_id) == file  # or else it was deleted while it was being read
