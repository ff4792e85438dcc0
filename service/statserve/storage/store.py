"""The data directory: an SQLite catalogue, which is the truth for every worker, and a file for each item."""

import errno
import os
import secrets
import shutil
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from statserve.errors import Conflict, InsufficientStorage, InvalidInput
from statserve.settings import limits

VERSION = 1
Kind = Literal["datasets", "models"]

_SUFFIXES: dict[Kind, str] = {"datasets": ".parquet", "models": ".zip"}
_BALLAST = 4 * 2**20
_ITEM = (
    "(seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, checksum INTEGER NOT NULL, record BLOB NOT NULL)"
)
_SCHEMA = f"""
BEGIN;
CREATE TABLE datasets {_ITEM};
CREATE TABLE models {_ITEM};
CREATE TABLE aliases (seq INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, model TEXT NOT NULL);
CREATE TABLE moves (seq INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, model TEXT NOT NULL, at TEXT NOT NULL);
CREATE INDEX moves_by_name ON moves (name);
CREATE TABLE jobs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, status TEXT NOT NULL,
    done INTEGER NOT NULL DEFAULT 0, total INTEGER NOT NULL, interruptions INTEGER NOT NULL DEFAULT 0,
    created_at TEXT NOT NULL, finished_at TEXT, datasets TEXT NOT NULL, error BLOB, spec BLOB NOT NULL
);
CREATE INDEX jobs_by_status ON jobs (status);
CREATE TABLE results (job TEXT PRIMARY KEY, result BLOB NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
PRAGMA user_version = {VERSION};
COMMIT;
"""


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Store:
    def __init__(self, root: Path) -> None:
        self.root, self.scratch = root, root / "tmp"
        self._local = threading.local()

    def recover(self) -> list[Path]:
        """Create or check the store, and clear up after a crash. Call it before any worker starts.

        Files that the catalogue does not list are set aside and returned, as it may be an older one from a backup.
        """
        (version,) = self.db.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            detail = f"{self.root} has store format {version}, and this statserve reads up to {VERSION}. Upgrade it."
            raise InvalidInput("newer_format", detail)
        if not version:
            if any(any((self.root / folder).glob("*")) for folder in _SUFFIXES) or self.scratch.exists():
                detail = (
                    f"{self.root} has files in datasets, models or tmp, but no catalogue. Restore it, or move them."
                )
                raise InvalidInput("foreign_directory", detail)
            self.db.execute("PRAGMA journal_mode = WAL")
            self.db.executescript(_SCHEMA)
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(mode=0o700)
        unlisted = []
        for kind, suffix in _SUFFIXES.items():
            (self.root / kind).mkdir(exist_ok=True)
            known = {item for (item,) in self.db.execute(f"SELECT id FROM {kind}")}
            for path in (self.root / kind).glob(f"*{suffix}"):
                if path.stem not in known:
                    (self.root / "unlisted").mkdir(exist_ok=True)
                    unlisted.append(path.replace(self.root / "unlisted" / path.name))
        _sync(self.root)
        if shutil.disk_usage(self.root).free > 8 * _BALLAST:
            (self.scratch / "ballast").write_bytes(bytes(_BALLAST))
        return unlisted

    @property
    def db(self) -> sqlite3.Connection:
        """This thread's connection. Each statement outside a transaction sees every commit before it."""
        try:
            connection: sqlite3.Connection = self._local.connection
        except AttributeError:
            connection = sqlite3.connect(self.root / "catalogue.sqlite", timeout=60, isolation_level=None)
            connection.execute("PRAGMA synchronous = FULL")
            self._local.connection = connection
        return connection

    @contextmanager
    def transaction(self, freeing: bool = False) -> Iterator[sqlite3.Connection]:
        """Commit all or nothing. Even a delete must write its log, so on a full disk it takes the ballast's room."""
        if freeing and shutil.disk_usage(self.root).free < _BALLAST:
            (self.scratch / "ballast").unlink(missing_ok=True)
        with full_disk_refused(), self.db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def require_room(self, size: int = 0) -> None:
        free, floor = shutil.disk_usage(self.root).free, limits().min_free_disk_bytes
        if free - size < floor:
            needed = f", this needs {size:,}," if size else ""
            raise InsufficientStorage(
                "disk_full",
                f"The disk has {free:,} bytes free{needed} and {floor:,} must stay free"
                " (STATSERVE_MIN_FREE_DISK_BYTES). Delete datasets, models or jobs.",
            )

    @contextmanager
    def adding(self, kind: Kind, item: str, record: bytes, content: bytes) -> Iterator[sqlite3.Connection]:
        """Write, sync, rename, sync the folder, then commit, together with whatever the block adds."""
        self.require_room(len(content))
        draft, path = self.scratch / item, self._path(kind, item)
        try:
            with ThreadPoolExecutor(1) as aside, full_disk_refused(), draft.open("wb") as file:
                checksum = aside.submit(zlib.crc32, content)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
                draft.replace(path)
                _sync(path.parent)
            with self.transaction() as db:
                db.execute(
                    f"INSERT INTO {kind} (id, checksum, record) VALUES (?, ?, ?)", (item, checksum.result(), record)
                )
                yield db
        except BaseException:
            draft.unlink(missing_ok=True)
            path.unlink(missing_ok=True)
            raise

    @contextmanager
    def removing(self, kind: Kind, item: str) -> Iterator[sqlite3.Connection]:
        """Remove an item, unless the block objects."""
        with self.transaction(freeing=True) as db:
            yield db
            db.execute(f"DELETE FROM {kind} WHERE id = ?", (item,))
        self._path(kind, item).unlink(missing_ok=True)

    def content(self, kind: Kind, item: str) -> bytes | None:
        """An item's file, or None if the item has been deleted."""
        try:
            content = self._path(kind, item).read_bytes()
        except OSError:
            content = None
        row = self.db.execute(f"SELECT checksum FROM {kind} WHERE id = ?", (item,)).fetchone()
        if row and (content is None or zlib.crc32(content) != row[0]):
            raise Conflict(
                "damaged_item", f"The stored file of {item} is damaged or gone. Restore it, or delete {item}."
            )
        return content if row else None

    def record(self, kind: Kind, item: str) -> bytes | None:
        row = self.db.execute(f"SELECT record FROM {kind} WHERE id = ?", (item,)).fetchone()
        return row[0] if row else None

    def page(self, columns: str, source: str, limit: int, cursor: int | None) -> tuple[list[Any], str | None]:
        """Rows, newest first, and the cursor for those after them. `source` is a table with a WHERE clause."""
        query = f"SELECT seq, {columns} FROM {source} AND seq < ? ORDER BY seq DESC LIMIT ?"
        rows = self.db.execute(query, (2**62 if cursor is None else cursor, limit + 1)).fetchall()
        return [row[1:] for row in rows[:limit]], str(rows[limit - 1][0]) if len(rows) > limit else None

    def _path(self, kind: Kind, item: str) -> Path:
        return self.root / kind / (item + _SUFFIXES[kind])


@contextmanager
def full_disk_refused() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        # By its text, as an error from polars has no errno.
        full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
        if full or getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
            raise InsufficientStorage(
                "disk_full", "The disk is full, and nothing was changed. Delete datasets, models or jobs."
            ) from error
        raise


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
