"""Names that point at models, with the history of their moves."""

import logging
import re
import sqlite3

from statserve.errors import Conflict, InvalidInput, NotFound
from statserve.models.model import ModelInfo
from statserve.storage.datasets import EXAMPLES
from statserve.storage.models import Models
from statserve.storage.store import Store, now
from statserve.values import Value, listed, quoted

HISTORY_SHOWN = 100


class Move(Value):
    model: str
    at: str


class Alias(Value):
    """`history` has the latest move first."""

    name: str
    model: str
    history: list[Move]


class Aliases:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._models = store, models

    def get(self, name: str) -> Alias:
        query = "SELECT model, at FROM moves WHERE name = ? ORDER BY seq DESC LIMIT ?"
        history = [Move(model=model, at=at) for model, at in self._store.db.execute(query, (name, HISTORY_SHOWN))]
        if not history:
            raise NotFound("unknown_alias", f"There is no alias {quoted(name)}. GET /v1/aliases lists them.")
        return Alias(name=name, model=history[0].model, history=history)

    def page(self, limit: int, cursor: int | None) -> tuple[list[Alias], str | None]:
        with self._store.db as db:
            db.execute("BEGIN")
            rows, after = self._store.page("name", "aliases WHERE 1", limit, cursor)
            return [self.get(name) for (name,) in rows], after

    def point(self, name: str, ref: str, force: bool) -> Alias:
        check_name(name)
        with self._store.transaction() as db:
            self.move(db, name, self._models.info(ref), force)
            alias = self.get(name)
        log_move(name, alias.model)
        return alias

    def move(self, db: sqlite3.Connection, name: str, model: ModelInfo, force: bool = False) -> None:
        """Within a transaction."""
        if (current := self._models.find(name)) == model.id:
            return
        if current and not force and (breach := _breach(self._models.info(current), model)):
            remedy = f'If they are ready, fit without alias, and PUT /v1/aliases/{name} with "force": true.'
            raise Conflict("breaking_move", f"Moving {name} would break its callers: the new model {breach}. {remedy}")
        db.execute(
            "INSERT INTO aliases (name, model) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET model = ?2", (name, model.id)
        )
        db.execute("INSERT INTO moves (name, model, at) VALUES (?, ?, ?)", (name, model.id, now()))

    def roll_back(self, name: str, expected: str | None) -> Alias:
        """Undo moves, back to the latest other model that still exists."""
        with self._store.transaction() as db:
            current = self.get(name).model
            if expected is not None and expected != current:
                raise Conflict("alias_moved", f"{name} points at {current} now, not {quoted(expected)}. Look again.")
            earlier = (
                "SELECT max(seq), model FROM moves WHERE name = ? AND model != ? AND model IN (SELECT id FROM models)"
            )
            seq, model = db.execute(earlier, (name, current)).fetchone()
            if seq is None:
                raise Conflict("no_history", f"{name} has no earlier model that still exists. PUT it to another.")
            db.execute("DELETE FROM moves WHERE name = ? AND seq > ?", (name, seq))
            db.execute("UPDATE aliases SET model = ? WHERE name = ?", (model, name))
            alias = self.get(name)
        log_move(name, alias.model)
        return alias

    def delete(self, name: str) -> None:
        with self._store.transaction(freeing=True) as db:
            self.get(name)
            db.execute("DELETE FROM aliases WHERE name = ?", (name,))
            db.execute("DELETE FROM moves WHERE name = ?", (name,))


def log_move(name: str, model_id: str) -> None:
    """Once it is committed. A rollback takes moves out of the history, but not out of the log."""
    logging.getLogger(__name__).info("alias moved", extra={"facts": {"alias": name, "model": model_id}})


def check_name(name: str) -> None:
    if name in (*EXAMPLES, "import"):
        raise InvalidInput("invalid_alias", f"{quoted(name)} cannot be an alias, as /v1/models/{name} is taken.")
    if re.match(r"(m|ds|job)_", name) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise InvalidInput(
            "invalid_alias",
            f"{quoted(name)} cannot be an alias. Use up to 64 letters, digits and _ . -, starting with a letter or"
            " digit, and unlike an id (m_…, ds_…, job_…).",
        )


def _breach(old: ModelInfo, new: ModelInfo) -> str | None:
    if added := [name for name, kind in new.inputs.items() if old.inputs.get(name) != kind]:
        return f"needs the column {listed(added)}, which is new or has another type"
    if new.task != old.task:
        return f"does {new.task}, not {old.task}"
    if new.classes != old.classes:
        return f"has the classes {listed(new.classes or ())}, not {listed(old.classes or ())}"
    if new.target != old.target:
        return f"predicts {quoted(new.target)}, not {quoted(old.target)}"
    if old.imputes and not new.imputes:
        return "would refuse missing values, as it does not impute them"
    for name, levels in new.levels.items():
        if name not in old.levels:
            return f"would refuse new levels of {quoted(name)}, which were welcome"
        if lost := set(old.levels[name]) - set(levels):
            return f"would refuse {listed(sorted(lost))} in {quoted(name)}, which its training did not see"
    if len(new.inputs) == len(old.inputs) and list(new.inputs) != list(old.inputs):
        return f"takes its columns in another order, so tensors would be misread (it was {listed(old.inputs)})"
    return None
