"""A small body in which the reader would have nothing to decide, at a fraction of the reader's fixed cost.

Nothing is interpreted here. Whatever is not plain gives None and goes to the reader, and a test holds the two equal.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from math import isfinite
from typing import Any

import nanoarrow
from nanoarrow.ipc import InputStream

from statserve.tables.table import ColumnType
from statserve.tables.types.text import LOOSE_TRUTHS

PLAIN_BYTES = 2**15
PLAIN_ROWS = 100

Cell = float | str | bool | None

_ARROW_STREAM = b"\xff\xff\xff\xff"
_COMPRESSED = re.compile(rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18")  # a zstd or lz4 frame, which could be any size
_FIELD = r"""[^"',;|#=\\{\[<\x00-\x1f]*+"""
_LINE = rf'(?:"{_FIELD}"|{_FIELD})(?:,(?:"{_FIELD}"|{_FIELD}))*+'
_HEADER_AND_ONE_ROW = re.compile(rf"({_LINE})\r?\n({_LINE})(?:\r?\n)?")
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}:[0-9]{2})?")
_FLAT_TYPES = re.compile(r"u?int\d+|float|double|bool|(?:large_)?string(?:_view)?|date32")


class _NotPlain(ValueError):
    pass


def plain_columns(body: bytes, expected: Mapping[str, ColumnType]) -> dict[str, list[Cell]] | None:
    """The `expected` columns of one row of CSV, or of a short Arrow stream, as JSON would hold them."""
    if len(body) > PLAIN_BYTES or not expected:
        return None
    try:
        return _arrow_columns(body, expected) if body.startswith(_ARROW_STREAM) else _csv_columns(body, expected)
    except ValueError, KeyError, OverflowError, RuntimeError:
        return None


def _csv_columns(body: bytes, expected: Mapping[str, ColumnType]) -> dict[str, list[Cell]]:
    lines = _HEADER_AND_ONE_ROW.fullmatch(body.decode("utf-8-sig"))
    if lines is None:
        raise _NotPlain
    names, cells = (line.replace('"', "").split(",") for line in lines.groups())
    row = _by_name(names, cells)
    if not any(row[name] for name in expected):
        raise _NotPlain
    return {name: [_from_text(row[name], kind)] for name, kind in expected.items()}


def _from_text(cell: str, kind: ColumnType) -> Cell:
    if not cell:
        return None
    if kind == "boolean":
        return LOOSE_TRUTHS[cell.lower()]
    if kind == "number" and _NUMBER.fullmatch(cell):
        return _checked(float(cell), kind)
    if kind == "date" and _DATE.fullmatch(cell):
        datetime.fromisoformat(cell)
        return cell
    return _checked(cell, kind)


def _arrow_columns(body: bytes, expected: Mapping[str, ColumnType]) -> dict[str, list[Cell]]:
    """nanoarrow checks every offset against the body, so unlike polars it needs no process of its own."""
    if _COMPRESSED.search(body):
        raise _NotPlain
    with InputStream.from_readable(body) as source:
        stream = nanoarrow.c_array_stream(source)
        fields = list(stream.get_schema().children)
        types = [field._to_string() for field in fields]
        if not all(map(_FLAT_TYPES.fullmatch, types)):
            raise _NotPlain
        (batch,) = stream
    if not 0 < len(batch) <= PLAIN_ROWS:
        raise _NotPlain
    cells = [_arrow_cells(child, kind, len(batch)) for child, kind in zip(batch.children, types, strict=True)]
    columns = _by_name([field.name for field in fields], cells)
    return {name: [_checked(value, kind) for value in columns[name]] for name, kind in expected.items()}


def _arrow_cells(column: Any, kind: str, n: int) -> list[Any]:
    """Numbers with no gaps are read from their buffer, which takes a tenth of the time."""
    if len(column) != n:
        raise _NotPlain
    if kind in ("double", "int64") and not column.null_count:
        return list(column.view().buffer(1).elements(column.offset, n))
    return list(nanoarrow.Array(column).iter_py())


def _by_name(names: list[str], values: Sequence[Any]) -> dict[str, Any]:
    by_name = dict(zip(names, values, strict=True))
    if len({name.strip() for name in names}) < len(names):
        raise _NotPlain
    return by_name


def _checked(value: object, kind: ColumnType) -> Cell:
    """The value, if it is of this kind and the reader would leave it as it is."""
    match value, kind:
        case None, _:
            return None
        case bool(truth), "boolean":
            return truth
        case ((float(number) | int(number)), "number") if isfinite(number):
            return float(number)
        case str(level), "category" if _is_tidy(level):
            return level
        case date() as day, "date":
            return day.isoformat()
    raise _NotPlain


def _is_tidy(level: str) -> bool:
    return level not in ("", "NA") and level.isprintable() and level == unicodedata.normalize("NFC", level).strip()
