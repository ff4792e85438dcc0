"""Delimited text to a grid: its dialect and header from the first lines, and then its cells."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, zip_longest

import polars as pl

from statserve.tables.identifiers import ROW_LABEL
from statserve.tables.layout.cells import Row, as_comment, has_values, is_marker, is_value, may_be_comment
from statserve.tables.layout.dialect import ONE_COLUMN, SPACES, Dialect, find_delimiter, records
from statserve.tables.layout.grid import Grid, columns_needed_as_text
from statserve.tables.layout.header import SAMPLE_ROWS, find_header
from statserve.tables.layout.subheaders import Header
from statserve.tables.read.quoting import with_doubled_quotes
from statserve.tables.read.records import Body, Hints, parse_body
from statserve.tables.table import ColumnType, ReadOptions, match
from statserve.tables.types.marks import Conventions
from statserve.tables.types.numbers import proven_mark
from statserve.values import Note

SAMPLE_BYTES = 2**16
FEWEST_SAMPLE_LINES = 12
PROVING_ROWS = 10  # a column's decimal point is looked for in this many

_SEP_LINE = re.compile(rb'"?sep=(.)"?[ \t;,]*\r?\n', re.IGNORECASE)


def read_delimited(data: bytes, options: ReadOptions, expected: Mapping[str, ColumnType]) -> Grid:
    """The grid in UTF-8 text."""
    data = _with_plain_line_ends(data)
    delimiter = options.delimiter
    skipped = 0
    if declaration := _SEP_LINE.match(data):
        delimiter = delimiter or declaration[1].decode()
        data = data[declaration.end() :]
        skipped = 1
    data = with_doubled_quotes(data, delimiter)

    lines = _first_lines(data, options.header_row or 0)
    dialect = Dialect(delimiter or find_delimiter(lines, expected))
    sample = list(records(lines, dialect))
    rows = _with_opening_comments([cells for _, cells in sample])
    header_row = options.header_row and max(sum(line + skipped <= options.header_row for line, _ in sample), 1)
    header = find_header(rows, header_row, expected)
    header = _with_row_names(header, rows, quoted=lines[-1].startswith('"'))

    lines_above = sample[header.start][0] - 1 if header.start < len(rows) else len(lines)
    body = Body(data, len("".join(lines[:lines_above]).encode()), lines_above, skipped)
    parsed = parse_body(body, dialect, _hints(header.names, rows[header.start :], options, expected))
    notes = [*header.notes, *_delimiter_notes(dialect.delimiter), *parsed.notes]
    conventions = Conventions(
        usual_mark="." if dialect.delimiter == "," else None,
        semicolons=dialect.delimiter == ";",
        has_decimal_points=pl.Float64 in parsed.cells.dtypes,
    )
    return Grid(replace(header, notes=notes), parsed.cells, conventions, parsed.ragged, parsed.with_markers)


def _with_plain_line_ends(data: bytes) -> bytes:
    if b"\r" in data and re.search(rb"\r(?!\n)", data):
        return re.sub(rb"\r+\n|\r", b"\n", data)
    return data


def _first_lines(data: bytes, at_least: int) -> list[str]:
    lines: list[str] = []
    size = 0
    for line in islice(io.BytesIO(data), at_least + SAMPLE_ROWS):
        if size > SAMPLE_BYTES and len(lines) > at_least + FEWEST_SAMPLE_LINES:
            break
        lines.append(line.decode())
        size += len(line)
    return lines


def _with_opening_comments(rows: list[list[str]]) -> list[list[str]]:
    """Make each comment at the top one cell, however it was split. The last may be the header, as numpy writes it."""
    end = next((i for i, row in enumerate(rows) if row and not may_be_comment(row)), 0)
    if not any(rows[:end]):
        return rows
    comments = [as_comment(row) if row else row for row in rows[:end]]
    last = rows[end - 1]
    below = rows[end]
    if last and (has_values(below) or not any(map(has_values, rows[end:]))):
        uncommented = last[1:] if last[0] == "#" else [last[0].removeprefix("# "), *last[1:]]
        is_by_numpy = len(uncommented) == len(below) and is_value(below[0])
        if is_by_numpy or (len(last) == len(below) and (len(last) > 1 or " " not in last[0])):
            comments[-1] = uncommented if is_by_numpy else last
    return comments + rows[end:]


def _with_row_names(header: Header, rows: Sequence[Row], *, quoted: bool) -> Header:
    """Allow for R's header that is one name short, above distinct row names."""
    whole_rows = rows[:-1] if len(rows) > FEWEST_SAMPLE_LINES else rows  # the sample may end inside a record
    data = [row for row in whole_rows[header.start :] if any(row)]
    is_short = all(len(row) == len(header.names) + 1 for row in data) and any(row[-1] for row in data)
    if not is_short or len({row[0] for row in data}) < len(data):
        return header
    # An unquoted decimal comma also makes every row one field wider.
    if not quoted and is_value(data[0][0]) and (len(data) == 1 or ROW_LABEL.fullmatch(header.names[0])):
        return header
    note = Note(code="short_header", message="The header is one name short, so the first column names the rows.")
    return replace(header, names=["", *header.names], notes=[*header.notes, note])


def _hints(names: list[str], rows: Sequence[Row], options: ReadOptions, expected: Mapping[str, ColumnType]) -> Hints:
    """A column in which some cell can only be a number with a decimal point is numbers, if all its cells parse."""
    columns = zip_longest(*rows[:PROVING_ROWS], fillvalue="")
    decimals = {j for j, cells in enumerate(columns) if "." in map(proven_mark, cells)}
    decimals -= columns_needed_as_text(names, options, expected)
    if options.decimal == ",":
        decimals.clear()
    unusual = {cell for row in rows for j, cell in enumerate(row) if not cell[-1:].isdigit() and j in decimals}
    inputs = [j for j, name in enumerate(names) if expected and match(name, expected)]
    return Hints(names, frozenset(decimals), next(filter(is_marker, sorted(unusual)), None), max(inputs, default=0) + 1)


def _delimiter_notes(delimiter: str) -> list[Note]:
    if delimiter in (",", ONE_COLUMN):
        return []
    name = {"\t": "tabs", SPACES: "runs of spaces"}.get(delimiter, repr(delimiter))
    return [Note(code="delimiter", message=f"Columns are separated by {name}.")]
