"""Bringing a catalogue to today's format."""

from pathlib import Path

from sqlalchemy import column, inspect, select, table

from statserve.errors import InvalidInput
from statserve.storage.blobs import BlobStore
from statserve.storage.catalogue.database import Database
from statserve.storage.catalogue.schema import FORMAT

_REVISION = table("alembic_version", column("version_num"))


def upgrade(database: Database, blobs: BlobStore) -> None:
    """One transaction does it all: a kill leaves the old format whole, and of several servers only the first works."""
    if stored_format(database) == FORMAT:
        return
    # Alembic takes a while to import, and most starts have no use for it.
    from alembic import command
    from alembic.config import Config

    with database.transaction() as connection:
        if (stored := stored_format(database)) > FORMAT:
            raise newer_format("The database", stored)
        config = Config(attributes={"connection": connection, "blobs": blobs})
        config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
        command.upgrade(config, "head")


def stored_format(database: Database) -> int:
    """A revision is named after the format that it makes. 0 stands for none, as in a new catalogue."""
    with database.connection() as connection:
        if not inspect(connection).has_table(_REVISION.name):
            return 0
        return int(connection.scalar(select(_REVISION.c.version_num)) or 0)


def newer_format(holder: object, stored: int) -> InvalidInput:
    detail = f"{holder} has store format {stored}, and this statserve reads up to {FORMAT}. Upgrade it."
    return InvalidInput("newer_format", detail)
