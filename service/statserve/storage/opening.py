"""The store that the settings ask for."""

from importlib.util import find_spec
from pathlib import Path

from statserve.errors import InvalidInput
from statserve.settings import Settings
from statserve.storage.embedded import EmbeddedStore
from statserve.storage.store import Store


def open_store(settings: Settings, root: Path) -> Store:
    if not (settings.database_url or settings.object_store):
        return EmbeddedStore(root)
    if not (settings.database_url and settings.object_store):
        detail = "A shared registry needs both STATSERVE_DATABASE_URL and STATSERVE_OBJECT_STORE."
        raise InvalidInput("invalid_setting", detail)
    if not (find_spec("psycopg") and find_spec("obstore")):
        detail = 'STATSERVE_DATABASE_URL needs the postgres extra: pip install ".[postgres]" in the checkout.'
        raise InvalidInput("missing_extra", detail)
    from statserve.storage.shared.store import SharedStore

    return SharedStore(root, settings.database_url.get_secret_value(), settings.object_store.get_secret_value())
