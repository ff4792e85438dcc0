"""Stored models."""

import sqlite3
from collections.abc import Callable
from typing import Any

from statserve.errors import Conflict, NotFound
from statserve.models import archive
from statserve.models.model import Model, ModelInfo
from statserve.storage.cache import Cache
from statserve.storage.datasets import EXAMPLES
from statserve.storage.store import Store
from statserve.values import listed, quoted

_RESOLVE = "SELECT id FROM models WHERE id = coalesce((SELECT model FROM aliases WHERE name = ?1), ?1)"


class Models:
    def __init__(self, store: Store, cache: Cache) -> None:
        self._store, self._cache = store, cache

    def add(self, model: Model[Any], together: Callable[[sqlite3.Connection], object] | None = None) -> None:
        """`together` makes further changes, which are committed with the model or not at all."""
        content, info = archive.dump(model), model.info
        model.warm()
        with self._store.adding("models", info.id, info.model_dump_json().encode(), content) as db:
            if together:
                together(db)
            self._cache.put(info.id, model, _size(content))

    def find(self, ref: str) -> str | None:
        """The id that an id or alias stands for now. Asking the catalogue is what shows every worker a move at once."""
        row = self._store.db.execute(_RESOLVE, (ref,)).fetchone()
        return row[0] if row else None

    def lookup(self, ref: str) -> str | None:
        """As `find`, but it never waits, so the event loop may call it. None means only that `get` must be asked."""
        return self.find(ref)

    def resolve(self, ref: str) -> str:
        if (model_id := self.find(ref)) is None:
            raise _unknown(ref)
        return model_id

    def held(self, model_id: str) -> Model[Any] | None:
        """The model, if it is in memory."""
        model: Model[Any] | None = self._cache.get(model_id)
        return model

    def get(self, ref: str) -> Model[Any]:
        model_id = self.resolve(ref)

        def load() -> tuple[Model[Any], int]:
            content = self.file(model_id)
            model = archive.load(content)
            model.warm()
            return model, _size(content)

        model: Model[Any] = self._cache.load(model_id, load)
        return model

    def file(self, model_id: str) -> bytes:
        if (content := self._store.content("models", model_id)) is None:
            raise _unknown(model_id)
        return content

    def info(self, ref: str) -> ModelInfo:
        if (record := self._store.record("models", self.resolve(ref))) is None:
            raise _unknown(ref)
        return ModelInfo.model_validate_json(record)

    def page(self, limit: int, cursor: int | None) -> tuple[list[bytes], str | None]:
        """Of users' own models, as JSON."""
        rows, after = self._store.page("record", f"models WHERE id NOT IN {EXAMPLES}", limit, cursor)
        return [record for (record,) in rows], after

    def delete(self, ref: str) -> None:
        if (model_id := self.resolve(ref)) in EXAMPLES:
            raise Conflict("example", f"{model_id} is an example, which the documentation relies on, so it stays.")
        with self._store.removing("models", model_id) as db:
            if names := [name for (name,) in db.execute("SELECT name FROM aliases WHERE model = ?", (model_id,))]:
                raise Conflict("in_use", f"The alias {listed(names)} points at {model_id}. Move or delete it first.")
        self._cache.drop(model_id)


def _size(content: bytes) -> int:
    """Search structures and Python objects add to what the file holds."""
    return 3 * len(content) + 50_000


def _unknown(ref: str) -> NotFound:
    return NotFound("unknown_model", f"There is no model or alias {quoted(ref)}. GET /v1/models lists the models.")
