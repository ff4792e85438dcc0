"""What a ref stands for, answered from a local file in microseconds. Every prediction asks."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from sqlalchemy.dialects import sqlite

from statserve.storage.catalogue.aliases import SELECT_ID
from statserve.storage.catalogue.sqlite import BUSY_SECONDS, ThreadConnections

_RESOLVE = str(SELECT_ID.compile(dialect=sqlite.dialect(paramstyle="named")))


class LocalRefs:
    """Reads the embedded catalogue, past SQLAlchemy, which would add half to the time of a prediction."""

    def __init__(self, path: Path) -> None:
        self._connections = ThreadConnections(path)

    def resolve(self, ref: str) -> str | None:
        row = self._connections.get().execute(_RESOLVE, {"ref": ref}).fetchone()
        return row[0] if row else None

    def targets(self) -> dict[str, str]:
        """Each alias and its model."""
        return dict(self._connections.get().execute("SELECT name, model FROM aliases"))


class RefMirror(LocalRefs):
    """A server's copy of a shared catalogue's aliases, and of the ids of the models that the server has loaded.

    It is a file so that all the server's workers see a change at the same moment. It is made anew at every start.
    """

    @staticmethod
    def create(path: Path) -> None:
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as connection:
            connection.executescript(
                """
                PRAGMA journal_mode = WAL;
                CREATE TABLE aliases (name TEXT PRIMARY KEY, model TEXT NOT NULL) WITHOUT ROWID;
                CREATE TABLE models (id TEXT PRIMARY KEY) WITHOUT ROWID;
                CREATE TABLE generation AS SELECT -1 AS number;
                """
            )

    def generation(self) -> int:
        return int(self._connections.get().execute("SELECT number FROM generation").fetchone()[0])

    def model_ids(self) -> set[str]:
        return {model_id for (model_id,) in self._connections.get().execute("SELECT id FROM models")}

    def replace(self, generation: int, targets: Mapping[str, str], model_ids: set[str]) -> None:
        """Only the differences are written."""
        old_targets = self.targets()
        old_ids = self.model_ids()
        connection = self._connections.get()
        connection.execute("PRAGMA synchronous = OFF")
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            connection.executemany("DELETE FROM aliases WHERE name = ?", zip(old_targets.keys() - targets.keys()))
            connection.executemany("REPLACE INTO aliases VALUES (?, ?)", targets.items() - old_targets.items())
            connection.executemany("DELETE FROM models WHERE id = ?", zip(old_ids - model_ids))
            connection.executemany("REPLACE INTO models VALUES (?)", zip(model_ids - old_ids))
            connection.execute("UPDATE generation SET number = ?", (generation,))

    def add_model(self, model_id: str) -> None:
        connection = self._connections.get()
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("REPLACE INTO models VALUES (?)", (model_id,))
