"""The one table inside a .gz or a .zip."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO

from statserve.errors import InvalidInput
from statserve.runtime.control import checkpoint
from statserve.settings import limits
from statserve.values import listed

CHUNK_BYTES = 2**24
WORKBOOK_PARTS = frozenset(["[Content_Types].xml", "mimetype", "xl/workbook.xml"])  # of xlsx, xlsb and ods
TABLE_SUFFIXES = frozenset([".csv", ".tsv", ".data", ".xlsx", ".xls", ".parquet", ".arrow", ".json", ".jsonl"])


def is_workbook(data: bytes) -> bool:
    """Whether a zip file is a workbook, rather than an archive."""
    with _damage_refused(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        return not WORKBOOK_PARTS.isdisjoint(archive.namelist())


def unpacked(data: bytes, kind: str, limit: str) -> bytes:
    """The packed file, which is held to the same `limit` as if it had been sent as it is."""
    with _damage_refused():
        if kind == "gzip":
            return _read_within(gzip.open(io.BytesIO(data)), limit)
        archive = zipfile.ZipFile(io.BytesIO(data))
        return _read_within(archive.open(_only_table(archive)), limit)


def _only_table(archive: zipfile.ZipFile) -> str:
    paths = {member.filename: PurePosixPath(member.filename) for member in archive.infolist() if not member.is_dir()}
    files = [name for name, path in paths.items() if not path.name.startswith(".")]
    tables = [name for name in files if paths[name].suffix.lower() in TABLE_SUFFIXES] or files
    if len(tables) != 1:
        detail = f"The zip archive must hold one table, but it holds {listed(tables) or 'no file'}. Send one alone."
        raise InvalidInput("several_tables", detail)
    return tables[0]


def _read_within(file: IO[bytes] | gzip.GzipFile, limit: str) -> bytes:
    content = io.BytesIO()
    with file:
        while chunk := file.read(CHUNK_BYTES):
            content.write(chunk)
            checkpoint()
            limits().check(limit, content.tell(), "bytes or more once it is unpacked", "Send fewer rows.")
    return content.getvalue()


@contextmanager
def _damage_refused() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        detail = f"The zip archive is encrypted, or packed in an unusual way ({error}). Send the table itself."
        raise InvalidInput("unsupported_format", detail) from error
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
        detail = f"The file is a damaged or truncated workbook or archive ({error}). Save it again."
        raise InvalidInput("damaged_file", detail) from error
