"""Where the files of datasets and models are kept. A file is written once, whole, and never changed."""

import errno
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Literal, Protocol

from statserve.errors import Unavailable
from statserve.storage.disk import full_disk_refused, require_room, sync

Kind = Literal["datasets", "models"]
Content = bytes | Path  # a file is in the scratch folder, and storing it may move it

SUFFIXES: dict[Kind, str] = {"datasets": ".parquet", "models": ".zip"}
CHUNK_BYTES = 2**20

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class BlobStore(Protocol):
    def new_key(self, kind: Kind, item_id: str) -> str:
        """Where to put an item's file."""

    def put(self, key: str, content: Content) -> None:
        """Once this returns, the file survives a crash. Until then no reader sees any of it."""

    def get(self, key: str) -> bytes | None:
        """None if the file is gone or cannot be read."""

    def size(self, key: str) -> int:
        """In bytes, or 0 if the file is gone."""

    def checksum(self, key: str) -> int | None:
        """Of the file as it is now, read a chunk at a time. None if it is gone or cannot be read."""

    def delete(self, key: str) -> None:
        """A file that is already gone is no error."""


def checksum_of(chunks: Iterable[bytes | memoryview]) -> int:
    """CRC-32."""
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def checksum_of_file(file: IO[bytes]) -> int:
    with file:
        return checksum_of(iter(lambda: file.read(CHUNK_BYTES), b""))


class FileBlobs:
    """The folders `datasets` and `models` of a data directory."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root = root
        self._scratch = scratch

    def new_key(self, kind: Kind, item_id: str) -> str:
        return f"{kind}/{item_id}{SUFFIXES[kind]}"

    def put(self, key: str, content: Content) -> None:
        require_room(self._root, 0 if isinstance(content, Path) else len(content))
        path = self._root / key
        draft = content if isinstance(content, Path) else self._scratch / path.name
        try:
            with full_disk_refused():
                if not isinstance(content, Path):
                    draft.write_bytes(content)
                sync(draft)
                draft.replace(path)
                sync(path.parent)
        finally:
            draft.unlink(missing_ok=True)

    def get(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except OSError as error:
            _refuse_shortage(error)
            return None

    def size(self, key: str) -> int:
        try:
            return (self._root / key).stat().st_size
        except OSError:
            return 0

    def checksum(self, key: str) -> int | None:
        try:
            return checksum_of_file((self._root / key).open("rb"))
        except OSError as error:
            _refuse_shortage(error)
            return None

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def keys(self) -> Iterator[str]:
        for kind, suffix in SUFFIXES.items():
            yield from (f"{kind}/{path.name}" for path in (self._root / kind).glob(f"*{suffix}"))


def _refuse_shortage(error: OSError) -> None:
    """It passes, and says nothing about the file, which must not be called damaged."""
    if error.errno in _SHORTAGES:
        detail = f"A stored file cannot be read just now: {error.strerror}. Try again shortly."
        raise Unavailable("system_busy", detail) from error
