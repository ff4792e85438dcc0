"""Where a body is kept as it arrives: in memory while it is small, and then in a scratch file."""

import asyncio
from contextlib import suppress
from tempfile import NamedTemporaryFile
from typing import IO, ClassVar

from statserve.storage.disk import full_disk_refused

SMALL_BYTES = 2**16  # always kept in memory
MOST_BYTES = 4 * 2**20
MOST_BYTES_IN_ALL = 64 * 2**20  # beyond this, only small bodies stay in memory


class Spool:
    """Only the event loop may use it."""

    _bytes_in_all: ClassVar[int] = 0

    def __init__(self) -> None:
        self.size = 0
        self.file: IO[bytes] | None = None
        self._parts: list[bytes] = []
        self._bytes_in_memory = 0

    async def add(self, part: bytes) -> None:
        self._parts.append(part)
        self.size += len(part)
        self._bytes_in_memory += len(part)
        Spool._bytes_in_all += len(part)
        is_crowded = Spool._bytes_in_all > MOST_BYTES_IN_ALL
        if self._bytes_in_memory > (SMALL_BYTES if is_crowded else MOST_BYTES):
            await self._write()

    async def finish(self) -> bytes:
        """The whole body, or nothing if it is in `file`."""
        if self.file:
            await self._write()
        whole = b"".join(self._parts)
        self._parts = []
        return whole

    def close(self) -> None:
        self._forget_parts()
        if self.file:
            with suppress(OSError):  # the disk may be full, or the file may have been stored
                self.file.close()

    async def _write(self) -> None:
        with full_disk_refused():
            self.file = self.file or NamedTemporaryFile()  # noqa: SIM115 - `close` closes it
            await asyncio.to_thread(_append, self.file, self._parts)
        self._forget_parts()

    def _forget_parts(self) -> None:
        Spool._bytes_in_all -= self._bytes_in_memory
        self._bytes_in_memory = 0
        self._parts = []


def _append(file: IO[bytes], parts: list[bytes]) -> None:
    file.writelines(parts)
    file.flush()
