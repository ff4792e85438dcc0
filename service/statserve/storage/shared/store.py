"""One server's side of a shared registry.

Predictions read a local mirror of the refs, and so touch neither the database nor the object store. The mirror is
brought up to date after each of this server's own changes, and by polling for those of the others.
"""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock

from statserve.errors import InsufficientStorage, InvalidInput, Unavailable
from statserve.runtime.periodic import Periodic
from statserve.storage.blobs import Content, Kind
from statserve.storage.catalogue import Catalogue
from statserve.storage.catalogue.postgres import POLL_SECONDS, Postgres
from statserve.storage.catalogue.refs import RefMirror
from statserve.storage.catalogue.upgrade import upgrade
from statserve.storage.disk import full_disk_refused
from statserve.storage.shared.objects import ObjectBlobs
from statserve.storage.store import Store

PING_SECONDS = 2
SWEEP_SECONDS = 60
WRITE_SECONDS = 24 * 3600  # a file whose item has not been added by then is a dead server's, and is cleared away


class SharedStore(Store):
    shared = True
    blobs: ObjectBlobs
    refs: RefMirror

    def __init__(self, root: Path, database_url: str, object_store_url: str) -> None:
        super().__init__(root)
        self._postgres = Postgres(database_url)
        self._mirror_file = self.scratch / "refs.sqlite"
        self._mirror_lock = FileLock(self.scratch / "refs.lock", poll_interval=0.002)
        self.catalogue = Catalogue(self._postgres)
        self.blobs = ObjectBlobs(object_store_url)
        self.refs = RefMirror(self._mirror_file)
        self._upkeep = [
            Periodic("mirror", POLL_SECONDS, partial(self._postgres.outage.probe, self._poll)),
            Periodic("object-store", PING_SECONDS, partial(self.blobs.outage.probe, self.blobs.ping)),
            Periodic("sweep", SWEEP_SECONDS, self.sweep),
        ]

    def prepare(self) -> list[Path]:
        upgrade(self._postgres, self.blobs)
        holds_items = any(rows.count() for rows in self.catalogue.items.values())
        if not self.blobs.is_marked():
            if holds_items:
                detail = "STATSERVE_OBJECT_STORE is not where the datasets and models of this database were stored."
                raise InvalidInput("wrong_object_store", detail)
            self.blobs.mark()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(mode=0o700, parents=True)
        RefMirror.create(self._mirror_file)
        self.refresh()
        return []

    def start(self) -> None:
        for task in self._upkeep:
            task.start()

    def close(self) -> None:
        for task in self._upkeep:
            task.stop()
        super().close()

    def unavailable_reason(self) -> str | None:
        reasons = [reason for reason in (self._postgres.outage.reason, self.blobs.outage.reason) if reason]
        return " ".join(reasons) or None

    def require_room(self, size: int = 0) -> None:
        """Every write asks first, so none does its work only to find that it cannot be stored."""
        self._postgres.outage.refuse_if_down()
        self.blobs.outage.refuse_if_down()
        super().require_room(size)

    def refs_changed(self) -> None:
        self.catalogue.aliases.advance_generation()
        self.catalogue.after_commit(self._refresh_or_leave_to_polling)

    def model_loaded(self, model_id: str) -> None:
        self._refresh_or_leave_to_polling()  # a new alias that led here must still lead here in an outage
        if self.refs.resolve(model_id):
            return
        # Under the lock, a delete is either seen here or seen by a refresh that already knows the id.
        with suppress(Unavailable, InsufficientStorage), full_disk_refused(), self._mirror_lock:
            if self.catalogue.models.file(model_id):
                self.refs.add_model(model_id)

    def refresh(self) -> None:
        """Workers take turns, so that an older view never replaces a newer one."""
        rows = self.catalogue.aliases
        with full_disk_refused(), self._mirror_lock:
            # The generation is read first: a change that comes after it is at worst fetched twice.
            if (generation := rows.generation()) == self.refs.generation():
                return
            targets = rows.targets()
            aliased = set(targets.values())
            existing = rows.existing_models(list(self.refs.model_ids() - aliased))
            self.refs.replace(generation, targets, aliased.union(existing))

    def sweep(self) -> None:
        """Delete the files that failed writes and deletes have left behind."""
        with suppress(Unavailable):
            for key in self.catalogue.loose_blobs.expired():
                self._delete_loose(key)

    def freeing(self) -> AbstractContextManager[object]:
        return self.catalogue.transaction()

    @contextmanager
    def writing(self, kind: Kind, item_id: str, content: Content) -> Iterator[str]:
        key = self.blobs.new_key(kind, item_id)
        self.catalogue.loose_blobs.expect(key, WRITE_SECONDS)
        try:
            self.blobs.put(key, content)
            yield key
        except BaseException:
            # A commit whose answer was lost may have succeeded, and only the catalogue can say.
            with suppress(Unavailable), self.catalogue.transaction():
                file = self.catalogue.items[kind].file(item_id)
                if file is None or file.key != key:
                    self.discard(key)
            raise

    def adopt(self, key: str) -> None:
        if not self.catalogue.loose_blobs.adopt(key):
            raise Unavailable("write_expired", "Storing this took so long that it was given up. Send it again.")

    def discard(self, key: str) -> None:
        self.catalogue.loose_blobs.abandon(key)
        self.catalogue.after_commit(partial(self._delete_loose, key))

    def _delete_loose(self, key: str) -> None:
        with suppress(Unavailable):  # a later sweep finishes it
            self.blobs.delete(key)
            self.catalogue.loose_blobs.forget(key)

    def _poll(self) -> None:
        if self.catalogue.aliases.generation() != self.refs.generation():
            with suppress(InsufficientStorage):  # the health check reports a full disk, and the next poll tries again
                self.refresh()

    def _refresh_or_leave_to_polling(self) -> None:
        with suppress(Unavailable, InsufficientStorage):
            self.refresh()
