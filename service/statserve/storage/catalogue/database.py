"""Connections and transactions, as both databases offer them."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar

from sqlalchemy import ColumnElement, Connection, Engine, Executable, Row


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.connection: Connection | None = None
        self.callbacks: list[Callable[[], object]] = []


class Database(ABC):
    """Writers take turns, so a rule that a transaction checks still holds when it commits. Readers never wait.

    The engine is in autocommit mode: outside a transaction, each statement sees every commit before it.
    """

    BEGIN_WRITE: ClassVar[str]
    BEGIN_SNAPSHOT: ClassVar[str]

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._thread = _ThreadState()

    @abstractmethod
    def clock(self) -> ColumnElement[float]:
        """Seconds since 1970. Leases go by the database's clock, so that servers need not agree on the time."""

    @abstractmethod
    def change_marker(self) -> int:
        """A number that is cheap to ask for, and differs soon after anything is committed."""

    @abstractmethod
    def _faults_as_problems(self) -> AbstractContextManager[None]: ...

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Commit all or nothing. Inside another transaction, it is part of that one."""
        if self._thread.connection is not None:
            yield self._thread.connection
            return
        callbacks = self._thread.callbacks = []
        with self._begun(self.BEGIN_WRITE) as connection:
            yield connection
        for callback in callbacks:
            callback()

    def snapshot(self) -> AbstractContextManager[Connection]:
        """This thread's reads all see the catalogue as it was at the first of them."""
        return self._begun(self.BEGIN_SNAPSHOT)

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Within a transaction."""
        self._thread.callbacks.append(callback)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """That of this thread's transaction or snapshot, if it is in one."""
        if self._thread.connection is not None:
            yield self._thread.connection
            return
        with self._faults_as_problems(), self._engine.connect() as connection:
            yield connection

    def rows(self, query: Executable, **parameters: Any) -> Sequence[Row[*tuple[Any, ...]]]:
        with self.connection() as connection:
            return connection.execute(query, parameters).all()

    def column(self, query: Executable, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, **parameters)]

    def scalar(self, query: Executable, **parameters: Any) -> Any:
        """The first value of the first row, or None."""
        return next(iter(self.column(query, **parameters)), None)

    def write(self, statement: Executable, **parameters: Any) -> int:
        """The number of rows changed."""
        with self.transaction() as connection:
            return connection.execute(statement, parameters).rowcount

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _begun(self, begin: str) -> Iterator[Connection]:
        with self._faults_as_problems(), self._engine.connect() as connection, connection.begin():
            connection.exec_driver_sql(begin)
            self._thread.connection = connection
            try:
                yield connection
            finally:
                self._thread.connection = None
