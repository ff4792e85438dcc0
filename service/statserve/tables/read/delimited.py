"""Delimited text to a grid. Polars parses it; text too irregular for polars is first rewritten record by record."""

import csv
import io
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import polars as pl

from statserve.runtime.control import checkpoint
from statserve.tables.layout.cells import Row, is_value
from statserve.tables.layout.dialect import ONE_COLUMN, find_delimiter, records
from statserve.tables.layout.grid import Grid
from statserve.tables.layout.header import Head, find_head
from statserve.tables.table import IDENTIFIER, ColumnType, ReadOptions
from statserve.tables.types.numbers import proven_mark
from statserve.values import Note, counted

_SEP_LINE = re.compile(rb'"?sep=(.)"?[ \t;,]*\r?\n', re.IGNORECASE)
_COMMENTED_HEADER = re.compile(rb"# (?=[^\n]*\n[-+.\d])")  # as numpy writes it


class _Body(NamedTuple):
    """The text below the header, which begins at `start`, after so many `lines`. Slicing it off would copy it."""

    data: bytes
    start: int = 0
    lines: int = 0


def read_delimited(data: bytes, options: ReadOptions, expected: Mapping[str, ColumnType]) -> Grid:
    """Of UTF-8 text."""
    if b"\r" in data and re.search(rb"\r(?!\n)", data):
        data = re.sub(rb"\r+\n|\r", b"\n", data)
    delimiter, skipped = options.delimiter, 0
    if sep := _SEP_LINE.match(data):
        delimiter, data, skipped = delimiter or sep[1].decode(), data[sep.end() :], 1
    if comment := _COMMENTED_HEADER.match(data):
        data = data[comment.end() :]
    raw = _first_lines(data, options.header_row or 0)
    lines = [line.decode() for line in raw]
    delimiter = delimiter or find_delimiter(lines)
    starts, rows = zip(*records(lines, delimiter), strict=True) if lines else ((), ())
    header_row = options.header_row and max(sum(start + skipped <= options.header_row for start in starts), 1)
    head = _widened(find_head(rows, header_row, expected), rows, quoted=lines[-1].startswith('"'))
    if delimiter not in (",", ONE_COLUMN):
        name = {"\t": "tabs", " ": "runs of spaces"}.get(delimiter, repr(delimiter))
        head.notes.append(Note(code="delimiter", message=f"Columns are separated by {name}."))

    above = starts[head.start] - 1 if head.start < len(rows) else len(lines)
    body = _Body(data, sum(map(len, raw[:above])), above)
    if b'"' in data and data.find(b'"NA"', body.start) >= 0:
        # Parsing forgets quotes, but a quoted NA among text is a level, so keep them as part of that cell.
        edge = rb"\s" if delimiter == " " else re.escape(delimiter.encode()) + rb"\r\n"
        body = _Body(re.sub(rb'"NA"(?<![^%b]"NA")(?![^%b])' % (edge, edge), b'"""NA"""', data[body.start :]))
    as_text = [*options.typed_names, *(name for name, kind in expected.items() if kind != "number")]
    numeric = [] if options.decimal == "," else _decimal_columns(head, rows[head.start :], as_text)
    cells, ragged = _regular(body, delimiter, len(head.names), numeric), dict[int, str]()
    if cells is None:
        regular, ragged = _rewritten(body.data[body.start :], delimiter, head.names, above + skipped)
        cells = _parse(_Body(regular), ",", len(head.names), [])
    return Grid(head, cells, "." if delimiter == "," else None, delimiter == ";", ragged)


def _first_lines(data: bytes, at_least: int) -> list[bytes]:
    lines: list[bytes] = []
    size = 0
    for line in islice(io.BytesIO(data), at_least + 200):
        if size > 2**16 and len(lines) > at_least + 12:
            break
        lines.append(line)
        size += len(line)
    return lines


def _widened(head: Head, rows: tuple[Row, ...], quoted: bool) -> Head:
    """Allow for R's header that is one name short, above distinct row names."""
    data = [row for row in rows[head.start : -1 if len(rows) > 12 else None] if any(row)]
    short = all(len(row) == len(head.names) + 1 for row in data) and any(row[-1] for row in data)
    if not short or len({row[0] for row in data}) < len(data):
        return head
    # An unquoted decimal comma also makes every row one field wider.
    if not quoted and is_value(data[0][0]) and (len(data) == 1 or IDENTIFIER.fullmatch(head.names[0])):
        return head
    note = Note(code="short_header", message="The header is one name short, so the first column names the rows.")
    return replace(head, names=["", *head.names], notes=[*head.notes, note])


def _decimal_columns(head: Head, rows: tuple[Row, ...], as_text: Collection[str]) -> list[int]:
    """Columns in which some cell can only be a number with a decimal point. If all their cells parse, they are."""
    names = {name.casefold() for name in as_text}
    found = set[int]()
    for row in rows[:10]:
        found.update(j for j, cell in enumerate(row) if proven_mark(cell) == ".")
    return [j for j in found if j < len(head.names) and head.names[j].casefold() not in names]


def _parse(body: _Body, delimiter: str, width: int, numeric: Collection[int]) -> pl.DataFrame:
    schema = {str(j): pl.Float64 if j in numeric else pl.String for j in range(width)}
    if body.start >= len(body.data):
        return pl.DataFrame(schema=schema)
    return pl.read_csv(
        body.data, has_header=False, skip_lines=body.lines, separator=delimiter, schema=schema, missing_columns="insert"
    )


def _regular(body: _Body, delimiter: str, width: int, numeric: list[int]) -> pl.DataFrame | None:
    """The cells, if every record has `width` of them and quotes stand where they should."""
    data, mark = body.data, delimiter.encode()
    quotes = data.find(b'"', body.start) >= 0
    if delimiter == " " or (quotes and (mark + b' "' in data or data.count(b'"', body.start) % 2)):
        return None
    try:
        cells = _parse(body, delimiter, width, set(numeric))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return _regular(body, delimiter, width, []) if numeric else None
    # Polars fills a short row with nulls. Counting delimiters tells those from empty cells.
    if width > 1 and cells.to_series(-1).has_nulls():
        texts = [column for column in cells.get_columns() if column.dtype == pl.String and quotes]
        inside = sum(column.str.count_matches(delimiter, literal=True).sum() for column in texts)
        tail = data[-100:]
        blank_at_end = max(tail.count(b"\n", len(tail.rstrip(b"\r\n"))) - 1, 0)
        if data.count(mark, body.start) - inside != (width - 1) * (cells.height - blank_at_end):
            return None
    return cells


def _rewritten(body: bytes, delimiter: str, names: list[str], above: int) -> tuple[bytes, dict[int, str]]:
    """The same records as regular CSV, and the refusal for each of the wrong width."""
    width = len(names)
    needed = max((j + 1 for j, name in enumerate(names) if name), default=width)
    out, ragged = io.BytesIO(), dict[int, str]()
    text = io.TextIOWrapper(out, encoding="utf-8", newline="", write_through=True)
    writer = csv.writer(text)
    lines = io.TextIOWrapper(io.BytesIO(body), encoding="utf-8", newline="\n")
    for i, (line, cells) in enumerate(records(lines, delimiter, strict=True, above=above)):
        if not i % 50_000:
            checkpoint()
        if len(cells) != width:
            if any(cells[width:]) or (len(cells) < needed and any(cells)):
                if len(ragged) > 100:
                    break
                ragged[i] = (
                    f"Line {line:,} has {counted(len(cells), 'field')}, but the header has {needed}. Give it as many,"
                    " quote cells that contain the delimiter, or pass delimiter or header_row."
                )
            cells = (cells + [""] * width)[:width]
        writer.writerow(cells if width > 1 or any(cells) else [])
    return out.getvalue(), ragged
