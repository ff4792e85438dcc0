"""Files in an object store: S3, or whatever else obstore reaches. Credentials come from the usual variables."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from obstore.exceptions import BaseError
from obstore.store import ObjectStore, from_url

from statserve.errors import InvalidInput
from statserve.storage.blobs import CHUNK_BYTES, SUFFIXES, Content, Kind, checksum_of
from statserve.storage.outage import Outage

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

_MARKER = "statserve-registry"
# A large download may take long, so long as bytes keep coming. Plain HTTP is used only if the endpoint says http://.
_CLIENT: ClientConfig = {"connect_timeout": "3s", "read_timeout": "15s", "timeout": "1h", "allow_http": True}
_RETRIES: RetryConfig = {
    "max_retries": 2,
    "retry_timeout": timedelta(seconds=5),
    "backoff": {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=1), "base": 2},
}


class ObjectBlobs:
    def __init__(self, url: str) -> None:
        self.outage = Outage("object_store_unavailable", "The object store")
        try:
            parts = urlsplit(url)
            self._secrets = [secret for secret in (parts.password, parts.query) if secret]
            self._store = _opened(url, local=parts.scheme == "file")
        except BaseError, ValueError, OSError:
            detail = "STATSERVE_OBJECT_STORE must look like s3://bucket/prefix, or file:///folder that can be written."
            raise InvalidInput("invalid_setting", detail) from None

    def new_key(self, kind: Kind, item_id: str) -> str:
        """Never used before, so that two servers which store the same id at once cannot overwrite each other."""
        return f"{kind}/{item_id}.{secrets.token_hex(4)}{SUFFIXES[kind]}"

    def put(self, key: str, content: Content) -> None:
        with self._faults_as_problems():
            self._store.put(key, content)

    def get(self, key: str) -> bytes | None:
        with self._faults_as_problems():
            try:
                return bytes(self._store.get(key).bytes())
            except FileNotFoundError:
                self._require_marker()
                return None

    def size(self, key: str) -> int:
        with self._faults_as_problems():
            try:
                return self._store.head(key)["size"]
            except FileNotFoundError:
                return 0

    def checksum(self, key: str) -> int | None:
        with self._faults_as_problems():
            try:
                return checksum_of(map(memoryview, self._store.get(key).stream(CHUNK_BYTES)))
            except FileNotFoundError:
                self._require_marker()
                return None

    def delete(self, key: str) -> None:
        with self._faults_as_problems(), suppress(FileNotFoundError):
            self._store.delete(key)

    def is_marked(self) -> bool:
        """Whether a registry has ever been set up here."""
        with self._faults_as_problems():
            try:
                self._require_marker()
            except FileNotFoundError:
                return False
        return True

    def mark(self) -> None:
        self.put(_MARKER, b"The files of a statserve registry. Its catalogue is in PostgreSQL.\n")

    def ping(self) -> None:
        with self._faults_as_problems():
            self._require_marker()

    def _require_marker(self) -> None:
        """Without it the whole bucket or mount has gone, which is an outage, and no damage to one file."""
        self._store.head(_MARKER)

    @contextmanager
    def _faults_as_problems(self) -> Iterator[None]:
        self.outage.refuse_if_down()
        try:
            yield
        except (BaseError, OSError) as error:
            cause = str(error).partition("\n\nDebug source")[0]
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            raise self.outage.refusal(cause=cause) from None


def _opened(url: str, *, local: bool) -> ObjectStore:
    if local:
        return from_url(url, mkdir=True)
    return from_url(url, client_options=_CLIENT, retry_config=_RETRIES)
