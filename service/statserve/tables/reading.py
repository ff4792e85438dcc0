"""The one way in for rows: any body, known by its content, to a Table."""

import io
from dataclasses import replace
from math import isnan

import polars as pl

from statserve.errors import InvalidInput
from statserve.tables.identifiers import is_identifier
from statserve.tables.layout import grid
from statserve.tables.read import archives, documents, typed
from statserve.tables.read.delimited import read_delimited
from statserve.tables.read.encodings import as_utf8
from statserve.tables.read.formats import binary_format, is_json, refuse_binary, refuse_foreign
from statserve.tables.read.workbook import read_workbook
from statserve.tables.table import Expected, ReadOptions, Table
from statserve.tables.types.doubts import doubt_about
from statserve.values import Note, listed

__all__ = ["binary_format", "finished", "is_json", "read_table"]


def read_table(data: bytes, options: ReadOptions, expected: Expected = None) -> Table:
    """With `expected`, a model's input columns are read as their training types."""
    if packing := _packing(data):
        data = archives.unpacked(data, packing, "max_upload_bytes" if expected is None else "max_rows_bytes")
        if _packing(data):
            raise InvalidInput("unsupported_format", "The archive holds another archive. Send the table itself.")
    kind = binary_format(data)
    if kind in ("zip", "workbook"):
        table = grid.table_of(read_workbook(data, options, expected or {}), options, expected)
    elif kind:
        table = typed.table_of_columnar(typed.decode_columnar(io.BytesIO(data), kind), options, expected)
    else:
        table = _read_text(data, options, expected)
    return finished(table, described=expected is None)


def _packing(data: bytes) -> str | None:
    kind = binary_format(data)
    return kind if kind == "gzip" or (kind == "zip" and not archives.is_workbook(data)) else None


def _read_text(data: bytes, options: ReadOptions, expected: Expected) -> Table:
    refuse_foreign(data)
    data, notes = as_utf8(data, options.encoding)
    if is_json(data):
        table = typed.read_document(documents.parse(data), options, expected)
    else:
        refuse_binary(data)
        table = grid.table_of(read_delimited(data, options, expected or {}), options, expected)
    return replace(table, notes=notes + table.notes)


def finished(table: Table, *, described: bool) -> Table:
    """Make NaN missing. A table that will be `described` to its user also gets the notes that every format shares."""
    columns = [_without_nan(cells) for cells in table.frame.get_columns()]
    table = replace(table, frame=pl.DataFrame(columns))
    if not described:
        return table
    identifiers = [cells.name for cells in columns if cells.name in table.identifiers or is_identifier(cells)]
    doubts = (doubt_about(cells) for cells in columns if cells.name not in table.mixed_columns)
    notes = [*table.notes, *filter(None, doubts)]
    if identifiers:
        message = f"Taken for the names of rows, and so never a default feature: {listed(identifiers)}."
        notes.append(Note(code="identifier", message=message))
    return replace(table, identifiers=identifiers, notes=notes)


def _without_nan(cells: pl.Series) -> pl.Series:
    may_have_nan = cells.dtype == pl.Float64 and isnan(cells.sum())
    return cells.fill_nan(None) if may_have_nan else cells
