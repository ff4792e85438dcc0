"""The local disk: keeping room on it, and saying so when there is none."""

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from statserve.errors import InsufficientStorage
from statserve.settings import limits

BALLAST_BYTES = 4 * 2**20
_ROOM_FOR_BALLAST = 8 * BALLAST_BYTES


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def require_room(folder: Path, size: int = 0) -> None:
    free = free_bytes(folder)
    floor = limits().min_free_disk_bytes
    if free - size < floor:
        needed = f", this needs {size:,}," if size else ""
        raise InsufficientStorage(
            "disk_full",
            f"The disk has {free:,} bytes free{needed} and {floor:,} must stay free"
            " (STATSERVE_MIN_FREE_DISK_BYTES). Delete datasets, models or jobs.",
        )


def lay_ballast(scratch: Path) -> None:
    """Even a delete must write the catalogue's log, so some room is set aside for the day when the disk is full."""
    if free_bytes(scratch) > _ROOM_FOR_BALLAST:
        (scratch / "ballast").write_bytes(bytes(BALLAST_BYTES))


def drop_ballast_if_full(scratch: Path) -> None:
    if free_bytes(scratch) < BALLAST_BYTES:
        (scratch / "ballast").unlink(missing_ok=True)


@contextmanager
def full_disk_refused() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        # By its text, as an error from polars has no errno.
        full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
        if full or getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
            raise InsufficientStorage(
                "disk_full", "The disk is full, and nothing was changed. Delete datasets, models or jobs."
            ) from error
        raise


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
