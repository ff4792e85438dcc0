"""Pages of a list, and searching one by text."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, Table, and_, or_, select, true

from statserve.storage.catalogue import schema
from statserve.storage.catalogue.database import Database

MAX_KEYWORDS_LENGTH = 2_000  # so that a search reads little, however wide the tables are
MAX_SEARCH_WORDS = 10


class Listing[T](NamedTuple):
    """Newest first. `next` is the cursor of the following page."""

    items: list[T]
    next: str | None


def keywords(texts: Iterable[str | None]) -> str:
    """What a row is found by. Case is folded here, as the two databases would do it differently."""
    distinct = dict.fromkeys(text for text in texts if text)
    return "\n".join(distinct).casefold()[:MAX_KEYWORDS_LENGTH]


def holds(column: ColumnElement[str], word: str) -> ColumnElement[bool]:
    return column.contains(schema.storable(word), autoescape=True)


def every_word(search: str, matches: Callable[[str], ColumnElement[bool]]) -> ColumnElement[bool]:
    words = search[:MAX_KEYWORDS_LENGTH].casefold().split()[:MAX_SEARCH_WORDS]
    return and_(true(), *map(matches, words))


def dataset_is_named(table: Table, word: str) -> ColumnElement[bool]:
    named = select(schema.datasets.c.id).where(holds(schema.datasets.c.folded_name, word))
    return table.c.dataset.in_(named)


def uses_dataset(table: Table, dataset_id: str) -> ColumnElement[bool]:
    return or_(table.c.dataset == dataset_id, table.c.test_dataset == dataset_id)


def page(
    database: Database, table: Table, query: Select[*tuple[Any, ...]], limit: int, cursor: int | None
) -> Listing[Sequence[Any]]:
    if cursor is not None:
        query = query.where(table.c.seq < cursor)
    rows = database.rows(query.add_columns(table.c.seq).order_by(table.c.seq.desc()).limit(limit + 1))
    following = str(rows[limit - 1].seq) if len(rows) > limit else None
    return Listing([row[:-1] for row in rows[:limit]], following)
