"""The shared catalogue. Only a server that is given a database imports this."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, ColumnElement, Double, cast, create_engine, event, exc, extract, func, make_url

from statserve.errors import InvalidInput, Unavailable
from statserve.storage.catalogue.database import Database
from statserve.storage.outage import Outage

CONNECT_SECONDS = 3
REPLY_SECONDS = 10
POLL_SECONDS = 0.25
IDLE_CONNECTIONS = 4
MAX_CONNECTIONS = 10
_WRITERS_LOCK = int.from_bytes(b"statserv")


class _ImpatientConnection(psycopg.Connection[Any]):
    """A database that has frozen keeps its sockets open and enforces no timeout, so the client must."""

    def wait(self, *arguments: Any, **options: Any) -> Any:
        options.setdefault("timeout", REPLY_SECONDS)
        try:
            return super().wait(*arguments, **options)
        except psycopg.OperationalError as error:
            if error.sqlstate is None:  # no word from the server, so the state of the connection is unknown
                self.close()
            raise


class Postgres(Database):
    # A server that freezes while it holds the writers' lock loses its session, and so the lock.
    BEGIN_WRITE = (
        "BEGIN ISOLATION LEVEL READ COMMITTED;"
        f" SET LOCAL lock_timeout = '{REPLY_SECONDS - 1}s';"
        f" SET LOCAL idle_in_transaction_session_timeout = '{REPLY_SECONDS}s';"
        f" SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
    )
    BEGIN_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, url: str) -> None:
        self.outage = Outage("database_unavailable", "The database")
        engine = create_engine(
            _parsed(url),
            isolation_level="AUTOCOMMIT",
            pool_size=IDLE_CONNECTIONS,
            max_overflow=MAX_CONNECTIONS - IDLE_CONNECTIONS,
            pool_timeout=REPLY_SECONDS,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        event.listen(engine, "do_connect", _connect)
        super().__init__(engine)

    def clock(self) -> ColumnElement[float]:
        return cast(extract("epoch", func.clock_timestamp()), Double)

    def change_marker(self) -> int:
        return int(time.monotonic() / POLL_SECONDS)

    @contextmanager
    def _faults_as_problems(self) -> Iterator[None]:
        self.outage.refuse_if_down()
        try:
            yield
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
            raise self._unavailable(error) from None

    def _unavailable(self, error: Exception) -> Unavailable:
        """The driver's own words name the host and the user, but never the password."""
        return self.outage.refusal(cause=str(getattr(error, "orig", error)))


def _connect(dialect: object, record: object, arguments: list[Any], options: dict[str, Any]) -> _ImpatientConnection:
    defaults: dict[str, Any] = {"connect_timeout": CONNECT_SECONDS, "application_name": "statserve"}
    return _ImpatientConnection.connect(*arguments, **defaults | options)


def _parsed(url: str) -> URL:
    """No refusal repeats the URL. With a bare @ in the password, the rest of that would be logged as the host."""
    try:
        parts = make_url(url)
    except exc.ArgumentError, ValueError:
        parts = None
    if parts is None or parts.get_backend_name() not in ("postgresql", "postgres") or url.count("@") > 1:
        raise InvalidInput(
            "invalid_setting",
            "STATSERVE_DATABASE_URL must look like postgresql://user:password@host:5432/database,"
            " with any other @, as in the password, written as %40.",
        )
    return parts.set(drivername="postgresql+psycopg")
