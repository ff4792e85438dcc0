"""Delimited text to a grid. Polars parses it; text too irregular for polars is first rewritten record by record."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice

import polars as pl

from statserve.control import checkpoint
from statserve.tables.dialect import ONE_COLUMN, find_delimiter, records
from statserve.tables.grid import Grid
from statserve.tables.layout import Head, Row, find_head
from statserve.tables.numbers import proven_mark
from statserve.tables.table import ReadOptions
from statserve.values import Note, counted

_SEP_LINE = re.compile(rb'"?sep=(.)"?[ \t;,]*\r?\n', re.IGNORECASE)


def read_delimited(data: bytes, options: ReadOptions, expected: Collection[str], as_text: Collection[str]) -> Grid:
    """Of UTF-8 text. Columns named in `as_text`, in any letter case, are not parsed as numbers."""
    if b"\r" in data and re.search(rb"\r(?!\n)", data):
        data = re.sub(rb"\r+\n|\r", b"\n", data)
    delimiter, skipped = options.delimiter, 0
    if sep := _SEP_LINE.match(data):
        delimiter, data, skipped = delimiter or sep[1].decode(), data[sep.end() :], 1
    raw = _first_lines(data, options.header_row or 0)
    lines = [line.decode() for line in raw]
    delimiter = delimiter or find_delimiter(lines)
    starts, rows = zip(*records(lines, delimiter), strict=True) if lines else ((), ())
    header_row = options.header_row and max(sum(start + skipped <= options.header_row for start in starts), 1)
    head = _widened(find_head(rows, header_row, expected), rows)
    if delimiter not in (",", ONE_COLUMN):
        name = {"\t": "tabs", " ": "runs of spaces"}.get(delimiter, repr(delimiter))
        head.notes.append(Note(code="delimiter", message=f"Columns are separated by {name}."))

    above = starts[head.start] - 1 if head.start < len(rows) else len(lines)
    body = data[sum(map(len, raw[:above])) :]
    if b'"' in body:
        # Parsing forgets quotes, but a quoted NA among text is a level, so keep them as part of that cell.
        edge = rb"\s" if delimiter == " " else re.escape(delimiter.encode()) + rb"\r\n"
        body = re.sub(rb'"NA"(?<![^%b]"NA")(?![^%b])' % (edge, edge), b'"""NA"""', body)
    numeric = [] if options.decimal == "," else _decimal_columns(head, rows[head.start :], as_text)
    cells, ragged = _regular(body, delimiter, len(head.names), numeric), dict[int, str]()
    if cells is None:
        body, ragged = _rewritten(body, delimiter, head.names, above + skipped)
        cells = _parse(body, ",", len(head.names), [])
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


def _widened(head: Head, rows: tuple[Row, ...]) -> Head:
    """Allow for R's header that is one name short, above distinct row names."""
    data = [row for row in rows[head.start : -1 if len(rows) > 12 else None] if any(row)]
    short = len(data) > 1 and all(len(row) == len(head.names) + 1 for row in data) and any(row[-1] for row in data)
    return replace(head, names=["", *head.names]) if short and len({row[0] for row in data}) == len(data) else head


def _decimal_columns(head: Head, rows: tuple[Row, ...], as_text: Collection[str]) -> list[int]:
    """Columns in which some cell can only be a number with a decimal point. If all their cells parse, they are."""
    names = {name.casefold() for name in as_text}
    found = set[int]()
    for row in rows[:10]:
        found.update(j for j, cell in enumerate(row) if proven_mark(cell) == ".")
    return [j for j in found if j < len(head.names) and head.names[j].casefold() not in names]


def _parse(body: bytes, delimiter: str, width: int, numeric: Collection[int]) -> pl.DataFrame:
    schema = {str(j): pl.Float64 if j in numeric else pl.String for j in range(width)}
    if not body:
        return pl.DataFrame(schema=schema)
    return pl.read_csv(body, has_header=False, separator=delimiter, schema=schema, missing_columns="insert")


def _regular(body: bytes, delimiter: str, width: int, numeric: list[int]) -> pl.DataFrame | None:
    """The cells, if every record has `width` of them and quotes stand where they should."""
    if delimiter == " " or (b'"' in body and (f'{delimiter} "'.encode() in body or body.count(b'"') % 2)):
        return None
    try:
        cells = _parse(body, delimiter, width, set(numeric))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return _regular(body, delimiter, width, []) if numeric else None
    # Polars fills a short row with nulls. Counting delimiters tells those from empty cells.
    if width > 1 and cells.to_series(-1).has_nulls():
        texts = [column for column in cells.get_columns() if column.dtype == pl.String and b'"' in body]
        inside = sum(column.str.count_matches(delimiter, literal=True).sum() for column in texts)
        tail = body[-100:]
        blank_at_end = max(tail.count(b"\n", len(tail.rstrip(b"\r\n"))) - 1, 0)
        if body.count(delimiter.encode()) - inside != (width - 1) * (cells.height - blank_at_end):
            return None
    return cells


def _rewritten(body: bytes, delimiter: str, names: list[str], above: int) -> tuple[bytes, dict[int, str]]:
    """The same records as regular CSV, and the refusal for each of the wrong width."""
    width = len(names)
    needed = max((j + 1 for j, name in enumerate(names) if name), default=width)
    out, ragged = io.BytesIO(), dict[int, str]()
    text = io.TextIOWrapper(out, encoding="utf-8", newline="", write_through=True)
    writer = csv.writer(text, quoting=csv.QUOTE_ALL if width == 1 else csv.QUOTE_MINIMAL)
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
        writer.writerow(cells)
    return out.getvalue(), ragged
