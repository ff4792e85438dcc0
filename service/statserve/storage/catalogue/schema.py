"""The catalogue's tables as they are today. The migrations make them, and a test holds the two together."""

from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

FORMAT = 2

metadata = MetaData()


def storable(text: str) -> str:
    """A caller's text may hold a NUL or half a surrogate pair, which a driver would choke on."""
    return text.encode(errors="replace").decode().replace("\0", "?")


class StorableText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


def _sequence() -> Column[int]:
    """The order in which rows were made, which lists follow."""
    return Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


datasets = Table(
    "datasets",
    metadata,
    _sequence(),
    Column("id", StorableText, nullable=False, unique=True),
    Column("blob", StorableText, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    Column("folded_name", StorableText, nullable=False),
    Column("keywords", StorableText, nullable=False),
    Column("record", LargeBinary, nullable=False),
)
models = Table(
    "models",
    metadata,
    _sequence(),
    Column("id", StorableText, nullable=False, unique=True),
    Column("blob", StorableText, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    Column("dataset", StorableText, index=True),  # no foreign key: a model outlives its datasets
    Column("test_dataset", StorableText, index=True),
    Column("keywords", StorableText, nullable=False),
    Column("listed_record", LargeBinary),  # a classifier's record without its confusion matrices, which may be huge
    Column("record", LargeBinary, nullable=False),
)
aliases = Table(
    "aliases",
    metadata,
    _sequence(),
    Column("name", StorableText, nullable=False, unique=True),
    Column("model", StorableText, ForeignKey("models.id"), nullable=False, index=True),
)
moves = Table(
    "moves",
    metadata,
    _sequence(),
    Column("name", StorableText, ForeignKey("aliases.name", ondelete="CASCADE"), nullable=False, index=True),
    Column("model", StorableText, nullable=False),
    Column("at", StorableText, nullable=False),
)
jobs = Table(
    "jobs",
    metadata,
    _sequence(),
    Column("id", StorableText, nullable=False, unique=True),
    Column("kind", StorableText, nullable=False),
    Column("status", StorableText, nullable=False, index=True),
    Column("done", Integer, nullable=False),
    Column("total", Integer, nullable=False),
    Column("interruptions", Integer, nullable=False),
    Column("owner", StorableText),  # the runner that holds the job's lease
    Column("lease_expires", Double),  # in seconds since 1970, by the database's clock
    Column("created_at", StorableText, nullable=False),
    Column("finished_at", StorableText),
    Column("dataset", StorableText),
    Column("test_dataset", StorableText),
    Column("keywords", StorableText, nullable=False),
    Column("error", LargeBinary),
    Column("spec", LargeBinary, nullable=False),
)
results = Table(
    "results",
    metadata,
    Column("job", StorableText, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("result", LargeBinary, nullable=False),
)
# Files in a shared store that belong to no item: those on their way in, and those of deleted items.
loose_blobs = Table(
    "loose_blobs",
    metadata,
    Column("blob", StorableText, primary_key=True),
    Column("expires", Double, nullable=False),
)
# One row, whose number grows whenever a ref changes its meaning. It is all that an idle server has to poll.
generation = Table("generation", metadata, Column("number", BigInteger, nullable=False))
