"""Format 2: from nothing, or from the SQLite catalogue of format 1, which had no revisions."""

import zlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from statserve.errors import Problem
from statserve.storage.blobs import BlobStore
from statserve.storage.catalogue import records

revision = "2"
down_revision = None

_FORMAT_1_TABLES = ("datasets", "models", "aliases", "moves", "jobs", "results", "facts")


def upgrade() -> None:
    connection = op.get_bind()
    embedded = connection.dialect.name == "sqlite"
    from_format_1 = embedded and connection.exec_driver_sql("PRAGMA user_version").scalar() == 1
    if from_format_1:
        for name in _FORMAT_1_TABLES:
            op.rename_table(name, f"old_{name}")
    tables = _create_tables()
    if from_format_1:
        _copy_rows(tables, context.config.attributes["blobs"])
        for name in _FORMAT_1_TABLES:
            op.drop_table(f"old_{name}")
    if embedded:
        op.execute("PRAGMA user_version = 2")  # so that 0.1.0 refuses the store


def _create_tables() -> dict[str, sa.Table]:
    def listed(name: str, *columns: sa.Column[Any]) -> sa.Table:
        sequence = sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)
        return op.create_table(name, sequence, *columns, sqlite_autoincrement=True)

    def required(name: str, kind: Any = sa.Text, *constraints: Any, **options: Any) -> sa.Column[Any]:
        return sa.Column(name, kind, *constraints, nullable=False, **options)

    tables = [
        listed(
            "datasets",
            required("id", unique=True),
            required("blob"),
            required("checksum", sa.BigInteger),
            required("folded_name"),
            required("keywords"),
            required("record", sa.LargeBinary),
        ),
        listed(
            "models",
            required("id", unique=True),
            required("blob"),
            required("checksum", sa.BigInteger),
            sa.Column("dataset", sa.Text, index=True),
            sa.Column("test_dataset", sa.Text, index=True),
            required("keywords"),
            sa.Column("listed_record", sa.LargeBinary),
            required("record", sa.LargeBinary),
        ),
        listed(
            "aliases",
            required("name", unique=True),
            required("model", sa.Text, sa.ForeignKey("models.id"), index=True),
        ),
        listed(
            "moves",
            required("name", sa.Text, sa.ForeignKey("aliases.name", ondelete="CASCADE"), index=True),
            required("model"),
            required("at"),
        ),
        listed(
            "jobs",
            required("id", unique=True),
            required("kind"),
            required("status", index=True),
            required("done", sa.Integer),
            required("total", sa.Integer),
            required("interruptions", sa.Integer),
            sa.Column("owner", sa.Text),
            sa.Column("lease_expires", sa.Double),
            required("created_at"),
            sa.Column("finished_at", sa.Text),
            sa.Column("dataset", sa.Text),
            sa.Column("test_dataset", sa.Text),
            required("keywords"),
            sa.Column("error", sa.LargeBinary),
            required("spec", sa.LargeBinary),
        ),
        op.create_table(
            "results",
            required("job", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
            required("result", sa.LargeBinary),
        ),
        op.create_table("loose_blobs", required("blob", primary_key=True), required("expires", sa.Double)),
    ]
    op.bulk_insert(op.create_table("generation", required("number", sa.BigInteger)), [{"number": 0}])
    return {table.name: table for table in tables}


def _copy_rows(tables: dict[str, sa.Table], blobs: BlobStore) -> None:
    """Rows keep their `seq`, so lists keep their order and cursors their meaning."""
    connection = op.get_bind()
    for row in _old_rows("datasets"):
        row["blob"] = f"datasets/{row['id']}.parquet"
        connection.execute(tables["datasets"].insert(), row | records.dataset_columns(row["record"]))
    for row in _old_rows("models"):
        row["blob"] = f"models/{row['id']}.zip"
        row["record"] = _recovered_record(row["id"], blobs.get(row["blob"]), row["checksum"]) or row["record"]
        connection.execute(tables["models"].insert(), row | records.model_columns(row["record"]))
    for row in _old_rows("jobs"):
        columns = records.job_columns(row["id"], row["kind"], row["spec"], row.pop("datasets").split())
        # A job that was still running was interrupted, as the next runner will see from its owner.
        lease = {"owner": "format 1", "lease_expires": 0} if row["status"] == "running" else {}
        connection.execute(tables["jobs"].insert(), row | columns | lease)
    for name in ("aliases", "moves", "results"):
        op.execute(f"INSERT INTO {name} SELECT * FROM old_{name}")


def _old_rows(name: str) -> Iterator[dict[str, Any]]:
    return (dict(row) for row in op.get_bind().exec_driver_sql(f"SELECT * FROM old_{name}").mappings())


def _recovered_record(model_id: str, content: bytes | None, checksum: int) -> bytes | None:
    """A model's file tells more than its old record did, such as how it was made. None if the file is damaged."""
    from statserve.models import archive  # with the numerics, which a new catalogue does not need

    if content is None or zlib.crc32(content) != checksum:
        return None
    try:
        info = archive.load(content).info
    except Problem:
        return None
    return info.model_copy(update={"id": model_id}).model_dump_json().encode()
