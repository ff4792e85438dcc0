"""The records below a header. Polars parses them; text too irregular for polars is first rewritten, one by one."""

import csv
import io
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks
from statserve.tables.layout.cells import as_comment, may_be_comment
from statserve.tables.layout.dialect import SPACES, Dialect, records
from statserve.tables.layout.footer import is_blank
from statserve.tables.read.quoting import is_well_quoted, with_quoted_na
from statserve.values import Note, counted, listed

MOST_RAGGED = 100  # more than could be footnotes, so the file will be refused
CHECKPOINT_ROWS = 50_000
COUNTING_BYTES = 2**18  # a block that stays in the processor's cache
TAIL_BYTES = 100


@dataclass(frozen=True)
class Body:
    """The text from `start` on, which slicing would copy. `data` has `lines_above` it, and the file `skipped` more."""

    data: bytes
    start: int = 0
    lines_above: int = 0
    skipped: int = 0

    def has(self, text: bytes) -> bool:
        return self.data.find(text, self.start) >= 0

    def count(self, character: str) -> int:
        codes = np.frombuffer(self.data, np.uint8)[self.start :]
        return sum(int(np.count_nonzero(codes[part] == ord(character))) for part in blocks(len(codes), COUNTING_BYTES))


@dataclass(frozen=True)
class Hints:
    """What the first lines suggest: `decimals` are columns to try as numbers, in which `marker` means missing."""

    names: list[str]
    decimals: frozenset[int] = frozenset()
    marker: str | None = None
    fewest_fields: int = 1


@dataclass(frozen=True)
class Parsed:
    """The cells, with what a Grid needs to know about them."""

    cells: pl.DataFrame
    ragged: dict[int, str] = field(default_factory=dict)
    with_markers: frozenset[int] = frozenset()
    notes: list[Note] = field(default_factory=list)


def parse_body(body: Body, dialect: Dialect, hints: Hints) -> Parsed:
    """Tab-separated text often has no quoting at all, so there quotes that make no sense are taken as text."""
    if not body.has(b'"'):
        return _parse(body, replace(dialect, quoted=False), hints)
    may_be_unquoted = dialect.delimiter == "\t"
    try:
        parsed = _parse(_keeping_quoted_na(body, dialect), dialect, hints)
    except InvalidInput:
        if not may_be_unquoted:
            raise
        return _parse(body, replace(dialect, quoted=False), hints)
    if not (suspects := _columns_holding_rows(parsed.cells, dialect, hints.names)):
        return parsed
    if may_be_unquoted:
        return _parse(body, replace(dialect, quoted=False), hints)
    message = f'A quoted cell in {listed(suspects)} seems to hold whole rows. If the quotes are text, write " as "".'
    return replace(parsed, notes=[Note(code="rows_in_quotes", message=message)])


def _keeping_quoted_na(body: Body, dialect: Dialect) -> Body:
    if not body.has(b'"NA"'):
        return body
    return Body(with_quoted_na(body.data[body.start :], dialect.delimiter), skipped=body.lines_above + body.skipped)


def _columns_holding_rows(cells: pl.DataFrame, dialect: Dialect, names: list[str]) -> list[str]:
    """Those in which a cell of several lines has as many delimiters as that many rows would."""
    suspects = []
    for name, column in zip(names, cells.get_columns(), strict=True):
        if column.dtype == pl.String and len(long := column.filter(column.str.contains("\n", literal=True))):
            delimiters = long.str.count_matches(dialect.delimiter, literal=True)
            if len(names) > 1 and (delimiters == (len(names) - 1) * long.str.count_matches("\n")).any():
                suspects.append(name)
    return suspects


def _parse(body: Body, dialect: Dialect, hints: Hints) -> Parsed:
    return _parse_regular(body, dialect, hints) or _parse_irregular(body, dialect, hints)


def _parse_regular(body: Body, dialect: Dialect, hints: Hints) -> Parsed | None:
    """The cells, if every record has one for each name, and quotes stand where they should."""
    if dialect.delimiter == SPACES or (dialect.quoted and not is_well_quoted(body.data, dialect.delimiter, body.start)):
        return None
    for attempt in [hints, Hints(hints.names)] if hints.decimals else [hints]:
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            cells = _read_csv(body, dialect, attempt)
            if _has_short_rows(cells, body, dialect):
                return None
            with_gaps = {j for j, column in enumerate(cells.get_columns()) if column.has_nulls()}
            return Parsed(cells, with_markers=attempt.decimals & with_gaps if attempt.marker else frozenset())
    return None


def _read_csv(body: Body, dialect: Dialect, hints: Hints) -> pl.DataFrame:
    schema = {str(j): pl.Float64 if j in hints.decimals else pl.String for j in range(len(hints.names))}
    if body.start >= len(body.data):
        return pl.DataFrame(schema=schema)
    numbers = [name for name, dtype in schema.items() if dtype == pl.Float64]
    return pl.read_csv(
        body.data,
        has_header=False,
        skip_lines=body.lines_above,
        separator=dialect.delimiter,
        quote_char='"' if dialect.quoted else None,
        schema=schema,
        null_values=dict.fromkeys(numbers, hints.marker) if hints.marker else None,
        missing_columns="insert",
    )


def _has_short_rows(cells: pl.DataFrame, body: Body, dialect: Dialect) -> bool:
    """Polars fills a short row with nulls. Counting the delimiters tells those from empty cells."""
    if cells.width == 1 or not cells.to_series(-1).has_nulls():
        return False
    texts = [column for column in cells.get_columns() if column.dtype == pl.String and dialect.quoted]
    inside_cells = sum(column.str.count_matches(dialect.delimiter, literal=True).sum() for column in texts)
    tail = body.data[-TAIL_BYTES:]
    blank_at_end = max(tail.count(b"\n", len(tail.rstrip(b"\r\n"))) - 1, 0)
    return body.count(dialect.delimiter) - inside_cells != (cells.width - 1) * (cells.height - blank_at_end)


def _parse_irregular(body: Body, dialect: Dialect, hints: Hints) -> Parsed:
    """A row may omit its last columns, if those are empty in every row and are the lesser part of the table."""
    named = max((j + 1 for j, name in enumerate(hints.names) if name), default=len(hints.names))
    text, lengths = _rewritten(body, dialect, len(hints.names))
    cells = _read_csv(Body(text), Dialect(","), Hints(hints.names))
    used = next((j for j in range(named, 0, -1) if not is_blank(cells.to_series(j - 1)).all()), 0)
    fewest = max(used, hints.fewest_fields, named // 2 + 1)
    ragged = {
        row: f"Line {line:,} has {counted(length, 'field')}, but the header has {named}. Give it as many, quote cells"
        " that contain the delimiter, or pass delimiter or header_row."
        for row, (line, length) in lengths.outside(fewest, len(hints.names)).items()
    }
    return Parsed(cells, ragged)


class _Lengths:
    """The line and the number of fields of the first rows of each wrong length."""

    def __init__(self) -> None:
        self._rows: dict[int, dict[int, int]] = {}

    def add(self, row: int, line: int, length: int) -> int:
        """Returns how many rows of this length are on record."""
        lines = self._rows.setdefault(length, {})
        if len(lines) <= MOST_RAGGED:
            lines[row] = line
        return len(lines)

    def outside(self, fewest: int, most: int) -> dict[int, tuple[int, int]]:
        wrong = [length for length in self._rows if not fewest <= length <= most]
        return {row: (line, length) for length in wrong for row, line in self._rows[length].items()}


def _rewritten(body: Body, dialect: Dialect, width: int) -> tuple[bytes, _Lengths]:
    """The same records as regular CSV of this width."""
    out = io.BytesIO()
    text = io.TextIOWrapper(out, encoding="utf-8", newline="", write_through=True)
    writer = csv.writer(text)
    lengths = _Lengths()
    lines = io.TextIOWrapper(io.BytesIO(body.data[body.start :]), encoding="utf-8", newline="\n")
    numbered = records(lines, dialect, strict=True, lines_above=body.lines_above + body.skipped)
    for row, (line, cells) in enumerate(numbered):
        if not row % CHECKPOINT_ROWS:
            checkpoint()
        if len(cells) != width and any(cells):
            if may_be_comment(cells):
                cells = as_comment(cells)
            elif any(cells[width:]):
                if lengths.add(row, line, len(cells)) > MOST_RAGGED:
                    break
            elif len(cells) < width:
                lengths.add(row, line, len(cells))
        if len(cells) != width:
            cells = (cells + [""] * width)[:width]
        writer.writerow(cells if width > 1 or any(cells) else [])
    return out.getvalue(), lengths
