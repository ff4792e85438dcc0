"""The one way in for rows: any body, known by its content, to a Table."""

import codecs
import json
import re
from dataclasses import replace

import polars as pl
from charset_normalizer import from_bytes

from statserve.errors import InvalidInput
from statserve.tables.layout import grid
from statserve.tables.read import documents, typed
from statserve.tables.read.delimited import read_delimited
from statserve.tables.read.workbook import read_workbook
from statserve.tables.table import IDENTIFIER, Expected, ReadOptions, Table
from statserve.values import Note, listed, quoted

_BINARY = {
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1\x15": "Parquet",
    b"ARROW1\0\0": "Arrow",
    b"\xff\xff\xff\xff": "Arrow stream",
}
_FOREIGN = {
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"\x1f\x8b|BZh\d1AY|\x28\xb5\x2f\xfd|\xfd7zXZ|7z\xbc\xaf|x[\x01\x5e\x9c\xda][\x00-\x08\x80-\xff]": "compressed",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|table)": "HTML or XML",
}
_JSON = re.compile(rb'\s*(?:\{\s*(?:["}]|\Z)|\[\s*[\[{\]\d"])')
_DATE_NAME = re.compile(r"(?i)(?<![a-z])(?:date|datum)(?![a-z])")
_ACCEPTED = "Send CSV or other delimited text, xlsx, Parquet, Arrow IPC, JSON or JSON Lines."


def binary_format(data: bytes) -> str | None:
    """The name of a format whose decoded size its length does not bound."""
    return next((kind for magic, kind in _BINARY.items() if data.startswith(magic)), None)


def is_json(data: bytes) -> bool:
    return bool(_JSON.match(data))


def read_table(data: bytes, options: ReadOptions, expected: Expected = None) -> Table:
    """With `expected`, a model's input columns are read as their training types."""
    kind = binary_format(data)
    if kind == "workbook":
        table = grid.table_of(read_workbook(data, options, expected or {}), options, expected)
    elif kind:
        table = typed.read_columnar(data, kind, options, expected)
    else:
        table = _read_text(data, options, expected)
    return finished(table, described=expected is None)


def _read_text(data: bytes, options: ReadOptions, expected: Expected) -> Table:
    for pattern, what in _FOREIGN.items():
        if re.match(pattern, data[:200]) and not data.startswith(b"x^"):
            raise InvalidInput("unsupported_format", f"The file is {what}, not a table. {_ACCEPTED}")
    data, notes = _utf8(data, options.encoding)
    if is_json(data):
        return typed.read_document(documents.parse(data), options, expected)
    if re.search(
        rb"[\x00-\x08\x0e-\x1a].{0,20}[\x00-\x08\x0e-\x1a].{0,20}[\x01-\x08\x0e-\x1a]|(?:\0[^\0]){8}", data[:4096]
    ):
        raise InvalidInput("unsupported_format", f"The file is not text, or needs the option encoding. {_ACCEPTED}")
    table = grid.table_of(read_delimited(data, options, expected or {}), options, expected)
    return replace(table, notes=notes + table.notes)


def _utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[Note]]:
    if encoding:
        try:
            return data.decode(encoding).encode().removeprefix(codecs.BOM_UTF8), []
        except (LookupError, ValueError) as error:
            raise InvalidInput("wrong_encoding", f"The file cannot be read as {quoted(encoding)}: {error}.") from error
    if data.isascii() and b"\0" not in data[:8]:
        return data, []
    # The first that can decode it: ranking by plausibility takes short UTF-8 files for Windows-1252.
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252"]
    matches = from_bytes(data, cp_isolation=encodings, threshold=1e9, preemptive_behaviour=False)
    found = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if found is None:
        detail = f"The file is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding in that option. {_ACCEPTED}"
        raise InvalidInput("wrong_encoding", detail)
    note = Note(code="encoding", message="Read as Windows-1252. If letters look wrong, pass the option encoding.")
    return str(found).encode().removeprefix(codecs.BOM_UTF8), [note] if found.encoding == "cp1252" else []


def finished(table: Table, described: bool) -> Table:
    """Make NaN missing. A table that will be `described` to its user also gets the notes that every format shares."""
    columns = [
        cells.fill_nan(None) if cells.dtype == pl.Float64 and (total := cells.sum()) != total else cells
        for cells in table.frame.get_columns()
    ]
    identifiers, notes = list(table.identifiers), list(table.notes)
    for cells in columns if described else ():
        name = cells.name
        if IDENTIFIER.fullmatch(name) and name not in identifiers and _numbers_rows(cells):
            identifiers.append(name)
        if name not in table.mixed_columns and (note := _doubt(cells)):
            notes.append(note)
    if identifiers and described:
        message = f"Taken for the names of rows, and so never a default feature: {listed(identifiers)}."
        notes.append(Note(code="identifier", message=message))
    return Table(pl.DataFrame(columns), identifiers, table.mixed_columns, notes, table.units)


def _doubt(cells: pl.Series) -> Note | None:
    """What may surprise the user about a column that was read by the rules."""
    name = quoted(cells.name)
    if cells.dtype == pl.Int64 and _DATE_NAME.search(cells.name) and cells.is_between(20_000, 80_000).all():
        message = f"{name} was read as numbers. If they are a spreadsheet's dates, format them as dates there."
        return Note(code="date_serials", message=message)
    if cells.dtype != pl.String:
        return None
    levels = cells.drop_nulls().unique()
    if len(levels) and levels.str.contains(r"^-?(?:0|[1-9]\d{0,14})(?:\.\d+)?$").all():
        message = f"{name} holds numbers as text, so it is a category. If it measures something, pass types."
        return Note(code="numbers_as_text", message=message)
    if alike := levels.filter(levels.str.to_lowercase().is_duplicated()).sort().head(6).to_list():
        message = f"In {name}, levels that differ only in letter case were kept apart: {listed(alike)}."
        return Note(code="levels_differ_in_case", message=message)
    return None


def _numbers_rows(cells: pl.Series) -> bool:
    whole = cells.dtype in (pl.Int64, pl.String) or (cells.dtype == pl.Float64 and (cells == cells.floor()).all())
    return bool(whole) and cells.n_unique() == len(cells)
