"""Copying all that one store holds into another, with its ids. The source may be in use, and is never changed."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from statserve.errors import Conflict, InvalidInput
from statserve.storage.blobs import Kind, checksum_of
from statserve.storage.catalogue import Catalogue
from statserve.storage.catalogue.items import StoredFile
from statserve.storage.catalogue.sqlite import Sqlite
from statserve.storage.disk import sync
from statserve.storage.embedded import CATALOGUE_FILE, EmbeddedStore
from statserve.storage.store import Store
from statserve.values import listed


class _Item(NamedTuple):
    kind: Kind
    id: str
    file: StoredFile


@dataclass
class Copied:
    datasets: int = 0
    models: int = 0
    aliases: int = 0
    jobs: int = 0
    damaged: list[str] = field(default_factory=list)  # they are as damaged in the copy


def copy_store(source: Store | Path, destination: Store) -> Copied:
    """The destination gains the source as it was at one moment, or nothing. What it has already is left as it is.

    Files are copied first. If one has been deleted since the catalogue was read, that is read again.
    """
    keys: dict[_Item, str] = {}
    unreadable: set[_Item] = set()
    damaged: set[_Item] = set()
    with ExitStack() as writes:
        while True:
            with _snapshot(source, destination.scratch) as snapshot:
                _refuse_clashing_aliases(snapshot.catalogue, destination.catalogue)
                items = _missing_items(snapshot.catalogue, destination.catalogue)
                is_complete = True
                for item in (item for item in items if item not in keys):
                    content = snapshot.blobs.get(item.file.key)
                    if content is None and item not in unreadable:
                        unreadable.add(item)  # if the next reading still lists it, it is lost and not deleted
                        is_complete = False
                        continue
                    if content is None or checksum_of([content]) != item.file.checksum:
                        damaged.add(item)
                    keys[item] = writes.enter_context(destination.writing(item.kind, item.id, content or b""))
                if is_complete:
                    copied = _commit(snapshot.catalogue, destination, items, keys)
                    copied.damaged = [item.id for item in items if item in damaged]
                    return copied


def back_up(source: Store | Path, folder: Path) -> Copied:
    """Make a new data directory. Its catalogue gets its name last, so no server will start on half a backup."""
    draft = folder / f"{CATALOGUE_FILE}.partial"
    with closing(EmbeddedStore(folder, draft)) as destination:
        destination.prepare()
        copied = copy_store(source, destination)
        shutil.rmtree(destination.scratch)
    draft.replace(folder / CATALOGUE_FILE)
    sync(folder)
    return copied


def existing_directory(root: Path) -> Path:
    if not (root / CATALOGUE_FILE).is_file():
        raise InvalidInput("no_store", f"{root} is no data directory of statserve: it has no {CATALOGUE_FILE}.")
    return root


def _snapshot(source: Store | Path, scratch: Path) -> AbstractContextManager[Store]:
    return _directory_snapshot(source, scratch) if isinstance(source, Path) else _registry_snapshot(source)


@contextmanager
def _registry_snapshot(store: Store) -> Iterator[Store]:
    with store.catalogue.database.snapshot():
        yield store


@contextmanager
def _directory_snapshot(root: Path, scratch: Path) -> Iterator[Store]:
    """A copy of the catalogue, so that one of an older format can be upgraded and the original left alone."""
    with TemporaryDirectory(dir=scratch) as folder:
        Sqlite(root / CATALOGUE_FILE).copy_to(Path(folder, CATALOGUE_FILE))
        with closing(EmbeddedStore(root, Path(folder, CATALOGUE_FILE))) as store:
            store.upgrade()
            yield store


def _missing_items(source: Catalogue, destination: Catalogue) -> list[_Item]:
    items = []
    for kind, rows in source.items.items():
        present = destination.items[kind].files()
        items += [_Item(kind, item_id, file) for item_id, file in rows.files().items() if item_id not in present]
    return items


def _refuse_clashing_aliases(source: Catalogue, destination: Catalogue) -> None:
    present = destination.aliases.targets()
    incoming = source.aliases.targets()
    if clashes := [name for name in incoming if name in present and present[name] != incoming[name]]:
        detail = f"The alias {listed(clashes)} points at another model in the destination. Delete or move one first."
        raise Conflict("alias_clash", detail)


def _commit(source: Catalogue, destination: Store, items: list[_Item], keys: dict[_Item, str]) -> Copied:
    catalogue = destination.catalogue
    with catalogue.transaction():
        _refuse_clashing_aliases(source, catalogue)
        for item in items:
            record = source.items[item.kind].record(item.id)
            assert record is not None
            destination.adopt(keys[item])
            catalogue.items[item.kind].add(item.id, StoredFile(keys[item], item.file.checksum), record)
        for item in keys.keys() - set(items):  # deleted from the source after it was copied
            destination.discard(keys[item])
        present_aliases = catalogue.aliases.targets()
        names = [name for name in source.aliases.targets() if name not in present_aliases]
        for name in names:
            catalogue.aliases.restore(name, source.aliases.histories([name], limit=None)[name])
        present_jobs = set(catalogue.jobs.ids())
        job_ids = [job_id for job_id in source.jobs.ids() if job_id not in present_jobs]
        for job_id in job_ids:
            catalogue.jobs.restore(source.jobs.export(job_id), source.jobs.result(job_id))
        destination.refs_changed()
    kinds = [item.kind for item in items]
    return Copied(datasets=kinds.count("datasets"), models=kinds.count("models"), aliases=len(names), jobs=len(job_ids))
