"""The default store: a data directory with an SQLite catalogue and a file for each item."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from statserve.errors import InvalidInput
from statserve.storage import disk
from statserve.storage.blobs import SUFFIXES, Content, FileBlobs, Kind
from statserve.storage.catalogue import Catalogue
from statserve.storage.catalogue.refs import LocalRefs
from statserve.storage.catalogue.schema import FORMAT
from statserve.storage.catalogue.sqlite import Sqlite
from statserve.storage.catalogue.upgrade import newer_format, upgrade
from statserve.storage.store import Store

CATALOGUE_FILE = "catalogue.sqlite"


class EmbeddedStore(Store):
    shared = False
    blobs: FileBlobs

    def __init__(self, root: Path, catalogue_file: Path | None = None) -> None:
        super().__init__(root)
        self.sqlite = Sqlite(catalogue_file or root / CATALOGUE_FILE)
        self.catalogue = Catalogue(self.sqlite)
        self.blobs = FileBlobs(root, self.scratch)
        self.refs = LocalRefs(self.sqlite.path)

    def prepare(self) -> list[Path]:
        if not self.sqlite.stored_format():
            self._refuse_foreign_files()
        self.upgrade()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(mode=0o700)
        for kind in SUFFIXES:
            (self.root / kind).mkdir(exist_ok=True)
        unlisted = self._set_aside_unlisted_files()
        disk.sync(self.root)
        disk.lay_ballast(self.scratch)
        return unlisted

    def upgrade(self) -> None:
        """It changes the catalogue alone."""
        if (stored := self.sqlite.stored_format()) > FORMAT:
            raise newer_format(self.root, stored)
        self.sqlite.configure()
        if stored < FORMAT:
            upgrade(self.sqlite, self.blobs)

    @contextmanager
    def freeing(self) -> Iterator[None]:
        disk.drop_ballast_if_full(self.scratch)
        with self.catalogue.transaction():
            yield

    def reclaim_space(self) -> None:
        self.sqlite.truncate_log()

    @contextmanager
    def writing(self, kind: Kind, item_id: str, content: Content) -> Iterator[str]:
        key = self.blobs.new_key(kind, item_id)
        try:
            self.blobs.put(key, content)
            yield key
        except BaseException:
            if self.catalogue.items[kind].file(item_id) is None:
                self.blobs.delete(key)
            raise

    def adopt(self, key: str) -> None:
        """Nothing clears files away while the server runs."""

    def discard(self, key: str) -> None:
        self.catalogue.after_commit(partial(self.blobs.delete, key))

    def _refuse_foreign_files(self) -> None:
        if self.scratch.exists() or any(any((self.root / kind).glob("*")) for kind in SUFFIXES):
            detail = f"{self.root} has files in datasets, models or tmp, but no catalogue. Restore it, or move them."
            raise InvalidInput("foreign_directory", detail)

    def _set_aside_unlisted_files(self) -> list[Path]:
        """They are not deleted, as the catalogue may be an older one from a backup."""
        listed = {file.key for rows in self.catalogue.items.values() for file in rows.files().values()}
        unlisted = [self.root / key for key in sorted(set(self.blobs.keys()) - listed)]
        if unlisted:
            (self.root / "unlisted").mkdir(exist_ok=True)
        return [path.replace(self.root / "unlisted" / path.name) for path in unlisted]
