"""The rows of aliases and of their moves."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, or_, select, update

from statserve.storage.catalogue.database import Database
from statserve.storage.catalogue.listing import Listing, every_word, holds, page
from statserve.storage.catalogue.schema import aliases, generation, models, moves
from statserve.values import Value

_ALIASED = select(aliases.c.model).where(aliases.c.name == bindparam("ref")).scalar_subquery()
_IS_REFERRED_TO = models.c.id == func.coalesce(_ALIASED, bindparam("ref", type_=models.c.id.type))
SELECT_ID = select(models.c.id).where(_IS_REFERRED_TO)
_SELECT_RECORD = select(models.c.record).where(_IS_REFERRED_TO)
_SELECT_GENERATION = select(generation.c.number)
_MAX_PARAMETERS = 10_000


class Move(Value):
    model: str
    at: str


class AliasRows:
    """A ref is an alias, or a model's id."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def resolve(self, ref: str) -> str | None:
        model_id: str | None = self._database.scalar(SELECT_ID, ref=ref)
        return model_id

    def record(self, ref: str) -> bytes | None:
        """The model's, in one statement, so that no move or delete can come between finding and reading it."""
        record: bytes | None = self._database.scalar(_SELECT_RECORD, ref=ref)
        return record

    def targets(self) -> dict[str, str]:
        """Each alias and its model, oldest alias first."""
        query = select(aliases.c.name, aliases.c.model).order_by(aliases.c.seq)
        return {row.name: row.model for row in self._database.rows(query)}

    def existing_models(self, model_ids: list[str]) -> list[str]:
        existing = []
        for start in range(0, len(model_ids), _MAX_PARAMETERS):
            query = select(models.c.id).where(models.c.id.in_(model_ids[start : start + _MAX_PARAMETERS]))
            existing += self._database.column(query)
        return existing

    def pointing_at(self, model_id: str) -> list[str]:
        return self._database.column(select(aliases.c.name).where(aliases.c.model == model_id).order_by(aliases.c.seq))

    def histories(self, names: Collection[str], limit: int | None) -> dict[str, list[Move]]:
        """The latest moves first. A name that is no alias is left out."""
        age = func.row_number().over(partition_by=moves.c.name, order_by=moves.c.seq.desc()).label("age")
        ranked = select(moves, age).where(moves.c.name.in_(names)).subquery()
        query = select(ranked).order_by(ranked.c.age)
        if limit is not None:
            query = query.where(ranked.c.age <= limit)
        histories: dict[str, list[Move]] = {}
        for row in self._database.rows(query):
            histories.setdefault(row.name, []).append(Move(model=row.model, at=row.at))
        return histories

    def page(self, limit: int, cursor: int | None, search: str) -> Listing[str]:
        """Of names. An alias is found by its own name, and by whatever describes its model."""

        def matches(word: str) -> ColumnElement[bool]:
            return or_(holds(func.lower(aliases.c.name), word), holds(models.c.keywords, word))

        query = select(aliases.c.name).join(models).where(every_word(search, matches))
        rows, following = page(self._database, aliases, query, limit, cursor)
        return Listing([name for (name,) in rows], following)

    def count(self) -> int:
        return int(self._database.scalar(select(func.count()).select_from(aliases)))

    def move(self, name: str, move: Move) -> None:
        with self._database.transaction():
            if not self._repoint(name, move.model):
                self._database.write(insert(aliases), name=name, model=move.model)
            self._database.write(insert(moves), name=name, model=move.model, at=move.at)

    def restore(self, name: str, history: list[Move]) -> None:
        """A new alias with a past, in which models may be named that no longer exist."""
        with self._database.transaction():
            self._database.write(insert(aliases), name=name, model=history[0].model)
            for move in reversed(history):
                self._database.write(insert(moves), name=name, model=move.model, at=move.at)

    def roll_back(self, name: str, current: str) -> bool:
        """Undo moves, back to the latest other model that still exists. False if there is none."""
        earlier = (
            select(moves.c.seq, moves.c.model)
            .join(models, models.c.id == moves.c.model)
            .where(moves.c.name == name, moves.c.model != current)
            .order_by(moves.c.seq.desc())
            .limit(1)
        )
        with self._database.transaction():
            if not (rows := self._database.rows(earlier)):
                return False
            self._database.write(delete(moves).where(moves.c.name == name, moves.c.seq > rows[0].seq))
            return self._repoint(name, rows[0].model)

    def remove(self, name: str) -> None:
        """With its moves."""
        self._database.write(delete(aliases).where(aliases.c.name == name))

    def generation(self) -> int:
        return int(self._database.scalar(_SELECT_GENERATION))

    def advance_generation(self) -> None:
        self._database.write(update(generation).values(number=generation.c.number + 1))

    def _repoint(self, name: str, model_id: str) -> bool:
        return self._database.write(update(aliases).where(aliases.c.name == name).values(model=model_id)) > 0
