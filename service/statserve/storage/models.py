"""Stored models. A ref is a model's id, or an alias."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from statserve.errors import Conflict, NotFound
from statserve.models import archive
from statserve.models.info import ModelInfo
from statserve.models.model import Model
from statserve.runtime.control import hold, reserve
from statserve.storage.cache import Cache, Entry
from statserve.storage.catalogue.listing import Listing
from statserve.storage.datasets import EXAMPLES, refuse_example
from statserve.storage.dependents import Dependents
from statserve.storage.store import Store
from statserve.values import listed, quoted

# Search structures and Python objects add to what a model's file holds.
_BYTES_PER_STORED_BYTE = 3
_BYTES_PER_MODEL = 50_000


class ModelFile(NamedTuple):
    id: str
    content: bytes


class Models:
    def __init__(self, store: Store, cache: Cache) -> None:
        self._store = store
        self._catalogue = store.catalogue
        self._cache = cache

    def add(self, model: Model, together: Callable[[], object] | None = None) -> None:
        """`together` makes further changes, which are committed with the model or not at all."""
        content = archive.dump(model)
        info = model.info
        model.warm()
        with self._store.adding("models", info.id, info.model_dump_json().encode(), content):
            if together:
                together()
            self._cache.put(info.id, _entry(model, content))
        self._store.model_loaded(info.id)

    def lookup(self, ref: str) -> str | None:
        """The id behind a ref. It never waits, so the event loop may call it. None means that `get` must be asked."""
        return self._store.refs.resolve(ref)

    def held(self, model_id: str) -> Model | None:
        """The model, if it is in memory."""
        model: Model | None = self._cache.get(model_id)
        return model

    def find(self, ref: str) -> str | None:
        """The id that a ref stands for now, by the catalogue itself."""
        return self._catalogue.aliases.resolve(ref)

    def resolve(self, ref: str) -> str:
        if (model_id := self.find(ref)) is None:
            raise _unknown(ref)
        return model_id

    def get(self, ref: str) -> Model:
        model_id = self.lookup(ref)
        if model_id and (model := self.held(model_id)):
            return model
        return self._following(ref, self._load)

    def export(self, ref: str) -> ModelFile:
        return self._following(ref, self._file)

    def info(self, ref: str) -> ModelInfo:
        if (record := self._catalogue.aliases.record(ref)) is None:
            raise _unknown(ref)
        return ModelInfo.model_validate_json(record)

    def page(self, limit: int, cursor: int | None, search: str = "") -> Listing[bytes]:
        """Of users' own models, as JSON, without their confusion matrices."""
        return self._catalogue.models.page(limit, cursor, search, hidden=EXAMPLES)

    def dependents(self, ref: str) -> Dependents:
        return Dependents(aliases=self._catalogue.aliases.pointing_at(self.resolve(ref)))

    def delete(self, ref: str) -> None:
        with self._store.freeing():
            model_id = self.resolve(ref)
            refuse_example(model_id)
            if names := self._catalogue.aliases.pointing_at(model_id):
                raise Conflict("in_use", f"The alias {listed(names)} points at {model_id}. Move or delete it first.")
            self._store.remove("models", model_id)
            self._store.refs_changed()
        self._cache.drop(model_id)

    def _following[T](self, ref: str, read: Callable[[str], T]) -> T:
        """If an alias moves on and its old model is deleted before that can be read, the new one is read."""
        while True:
            model_id = self.resolve(ref)
            with suppress(NotFound):
                return read(model_id)

    def _file(self, model_id: str) -> ModelFile:
        hold(self._store.size("models", model_id))
        return ModelFile(model_id, self._content(model_id))

    def _content(self, model_id: str) -> bytes:
        if (content := self._store.content("models", model_id)) is None:
            raise _unknown(model_id)
        return content

    def _load(self, model_id: str) -> Model:
        def read() -> Entry:
            content = self._content(model_id)
            model = archive.load(content)
            model.warm()
            return _entry(model, content)

        # Before the cache's lock, so that nobody is kept waiting behind a wait for memory.
        if self.held(model_id) is None:
            reserve(_BYTES_PER_STORED_BYTE * self._store.size("models", model_id))
        model: Model = self._cache.load(model_id, read)
        self._store.model_loaded(model_id)
        return model


def _entry(model: Model, content: bytes) -> Entry:
    return Entry(model, _BYTES_PER_STORED_BYTE * len(content) + _BYTES_PER_MODEL)


def _unknown(ref: str) -> NotFound:
    return NotFound("unknown_model", f"There is no model or alias {quoted(ref)}. GET /v1/models lists the models.")
