"""The embedded catalogue: one SQLite file, which every worker opens."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import ColumnElement, Double, QueuePool, create_engine, func
from sqlalchemy.exc import DBAPIError

from statserve.storage.catalogue.database import Database
from statserve.storage.disk import full_disk_refused

BUSY_SECONDS = 60
_CHECKPOINT_SECONDS = 0.1
_IDLE_CONNECTIONS = 8
_JULIAN_DAY_OF_1970 = 2440587.5
_SECONDS_A_DAY = 86_400
_SHRINK_AT_EVERY_COMMIT = 1  # SQLite's auto_vacuum = FULL


class _SelfClosing(sqlite3.Connection):
    """Nobody is told when a thread ends, so its connection closes as it is freed."""

    def __del__(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # it never opened
            self.close()


class ThreadConnections(threading.local):
    """A bare connection for each thread, for the few reads that must take microseconds."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def get(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(
                self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, factory=_SelfClosing
            )
        return self._connection


class Sqlite(Database):
    BEGIN_WRITE = "BEGIN IMMEDIATE"
    BEGIN_SNAPSHOT = "BEGIN"

    def __init__(self, path: Path) -> None:
        self.path = path
        self._bare = ThreadConnections(path)
        engine = create_engine(
            "sqlite://",
            creator=self._connect,
            isolation_level="AUTOCOMMIT",
            poolclass=QueuePool,
            pool_size=_IDLE_CONNECTIONS,
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        super().__init__(engine)

    def clock(self) -> ColumnElement[float]:
        return (func.julianday("now", type_=Double) - _JULIAN_DAY_OF_1970) * _SECONDS_A_DAY

    def change_marker(self) -> int:
        return int(self._bare.get().execute("PRAGMA data_version").fetchone()[0])

    def stored_format(self) -> int:
        """0 for a new file."""
        with closing(self._connect()) as connection:
            return int(connection.execute("PRAGMA user_version").fetchone()[0])

    def configure(self) -> None:
        """Let readers work beside a writer, and have the file shrink as rows leave. Both settings stay in the file."""
        with closing(self._connect()) as connection:
            if connection.execute("PRAGMA auto_vacuum").fetchone()[0] != _SHRINK_AT_EVERY_COMMIT:
                connection.execute(f"PRAGMA auto_vacuum = {_SHRINK_AT_EVERY_COMMIT}")
                with suppress(sqlite3.OperationalError):  # with no room to rebuild the file, the next start tries again
                    connection.execute("VACUUM")
            connection.execute("PRAGMA journal_mode = WAL")

    def truncate_log(self) -> None:
        """Give the room of deleted rows back to the disk now, unless a long reader is in the way."""
        with (
            closing(sqlite3.connect(self.path, timeout=_CHECKPOINT_SECONDS)) as connection,
            suppress(sqlite3.OperationalError),
        ):
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def copy_to(self, path: Path) -> None:
        """The file as it is at one moment, whoever is writing."""
        with closing(self._connect()) as source, closing(sqlite3.connect(path)) as destination:
            source.backup(destination)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    @contextmanager
    def _faults_as_problems(self) -> Iterator[None]:
        with full_disk_refused():
            try:
                yield
            except DBAPIError as error:
                raise (error.orig or error) from None
