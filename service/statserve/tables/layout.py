"""Where the table is in a grid of text: below titles, above footnotes and totals."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

import polars as pl

from statserve.errors import Unusable
from statserve.tables.numbers import MISSING, reading
from statserve.tables.table import match
from statserve.values import Note, counted, quoted

Row = Sequence[str]

NUMBER = re.compile(r"[(\s+−-]*(?:[A-Z]{0,3}[$€£¥₹])?[\s+−-]*[.,]?\d[\d.,'\s]*(?:[eE][+-]?\d+)?[\s%$€£)-]*")
_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d{1,4}(?:[T ].*)?")
_MISSING = re.compile(MISSING)
_UNIT = re.compile(r"[(\[].*[)\]]|[-–]?")
_REMARK = re.compile(r"(?i)^(?:[#*©†`(\[]|sources?\b|notes?\b|quelle\b)|\w: |(?:\S+ ){3}\S+\.$|\brows\b")
_TOTAL = re.compile(r"(?i)(?:grand |overall )?(?:totals?|sum|summe|gesamt|totaal|totale)\b.{0,30}")


@dataclass(frozen=True)
class Head:
    """The column names, "" where there is none, and the index of the first row of data."""

    names: list[str]
    start: int
    notes: list[Note]


def find_head(rows: Sequence[Row], header_row: int | None, expected: Collection[str]) -> Head:
    """From a grid's first rows, trimmed. A row that has the `expected` names is the header whatever it looks like."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise Unusable("empty_file", "The file is empty. Send a table with a header and at least one row.")
    if header_row:
        if header_row - 1 not in filled:
            raise Unusable("no_header", f"Row {header_row}, which header_row names, is empty or past the end.")
        return _head(rows, header_row - 1, header_row)
    body = [rows[i] for i in filled[len(filled) // 3 :]]
    columns = [[cell for cell in cells if cell and not _MISSING.match(cell)] for cells in zip_longest(*body[-30:])]
    used = sum(map(bool, columns))
    wide = [i for i in filled if 2 * _count(rows[i]) > used or _labels_rows(rows[i], used)] or filled
    if header_row == 0:
        return _head(rows, None, wide[0])
    for i in filled[:30] if expected else ():
        cells = set(rows[i])
        if all(match(name, cells) for name in expected):
            return _head(rows, i, _below_units(rows, i, []))

    numeric = [j for j, cells in enumerate(columns) if 0 < len(cells) <= 2 * sum(map(_is_value, cells))]
    first_data = next((i for i in wide if _is_data(rows[i], numeric) and not rows[i][0].endswith(":")), None)
    if first_data is None:
        lead = [i for i in wide[:10] if not rows[i][0].endswith(":")] or wide
        apart = len(lead) > 2 and lead[1] > lead[0] + 1 and _count(rows[lead[1]]) > _count(rows[lead[0]])
        header = lead[1] if apart else lead[0]
        return _head(rows, header, header + 1)
    # Details such as "Exported, 2024-01-01" can pass for data, until a row of labels follows an empty one.
    restarts = [i for i in wide[1:8] if i > first_data and not any(rows[i - 1]) and _is_labels(rows[i], numeric)]
    if restarts and _count(rows[first_data]) <= 2:
        return _head(rows, restarts[0], _below_units(rows, restarts[0], numeric))
    labels = [i for i in wide if i < first_data]
    if not labels or (_is_series(rows[first_data], body) and _count(rows[labels[-1]]) < _count(rows[first_data]) - 1):
        is_header = _is_series(rows[first_data], body) or _has_label(rows[first_data], numeric)
        return _head(rows, first_data if is_header else None, first_data + is_header)
    header = max(labels, key=lambda i: (len(set(rows[i]) - {""}) + (not rows[i][0]), _gaps_above(rows, i), -i))
    return _head(rows, header, _below_units(rows, header, numeric))


def _head(rows: Sequence[Row], header: int | None, start: int) -> Head:
    notes = []
    if above := [row for row in rows[: start if header is None else header] if any(row)]:
        message = f"Left out {counted(len(above), 'row')} above the table, from {_text(above[0])}. header_row moves it."
        notes.append(Note(code="title_rows", message=message))
    if header is None:
        width = Counter(len(row) for row in rows[start:] if any(row)).most_common(1)[0][0]
        message = "The first row looks like data, so the columns are named x1, x2, … If not, pass header_row=1."
        return Head([f"x{j + 1}" for j in range(width)], start, [*notes, Note(code="no_header", message=message)])
    if start > header + 1:
        notes.append(Note(code="units_row", message=f"Left out the row of units: {_text(rows[header + 1])}."))
    if any(map(_is_value, rows[header])):
        message = f"Row {header + 1} was taken for the header, though it has numbers. If it is data, pass header_row=0."
        notes.append(Note(code="numeric_header", message=message))
    return Head(list(rows[header]), start, notes)


def _count(row: Row) -> int:
    return sum(map(bool, row))


def _text(row: Row) -> str:
    return quoted(", ".join(filter(None, row)))


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return bool(cell) and not _is_value(cell) and not _MISSING.match(cell)


def _labels_rows(row: Row, used: int) -> bool:
    """A header of one name, beside a column of row names."""
    return used == 2 and _count(row) == 1 and not row[0]


def _is_data(row: Row, numeric: list[int]) -> bool:
    cells = [row[j] for j in numeric if j < len(row)]
    return any(map(_is_value, cells)) and 2 * sum(map(_is_word, cells)) <= len(cells)


def _is_labels(row: Row, numeric: list[int]) -> bool:
    return all(j < len(row) and _is_word(row[j]) for j in numeric)


def _has_label(row: Row, numeric: list[int]) -> bool:
    return any(_is_word(row[j]) for j in numeric if j < len(row))


def _is_series(row: Row, body: Sequence[Row]) -> bool:
    """Whether a row's numbers are names: years, dates or doses in order, or pandas' 0, 1, 2 …"""
    cells = [cell for cell in row[1:] if _is_value(cell)]
    if not cells or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return len(cells) > 1 and not _is_value(row[0]) and all(_DATE.fullmatch(cell) for cell in cells)
    values = [int(cell) for cell in cells]
    others = [other[1:] for other in body if other is not row]
    if any(a >= b for a, b in pairwise(values)) and any(a <= b for a, b in pairwise(values)):
        return False
    if _is_value(row[0]) or not row[0]:
        counts_up = list(row[row[0] == "" :]) == [str(j) for j in range(len(row) - (row[0] == ""))]
        return counts_up and not all(cell.isdecimal() for other in others for cell in other)
    years = [
        all(re.fullmatch(r"(18|19|20)\d\d", cell) for cell in each if _is_value(cell)) for each in (cells, *others)
    ]
    rising = [all(cell.isdecimal() for cell in other if _is_value(cell)) for other in others]
    return (years[0] and not all(years)) or (len(values) > 1 and not any(rising))


def _gaps_above(rows: Sequence[Row], i: int) -> bool:
    return i > 1 and not any(rows[i - 1])


def _below_units(rows: Sequence[Row], header: int, numeric: list[int]) -> int:
    """Where the data start: after the header, and after a row of units if there is one."""
    if header + 2 >= len(rows):
        return header + 1
    row = rows[header + 1]
    bracketed = all(_UNIT.fullmatch(cell) and not _is_value(cell) for cell in row) and any(
        len(cell) > 2 for cell in row
    )
    words = len(numeric) > 1 and sum(_is_word(row[j]) for j in numeric if j < len(row)) > 1
    return header + 1 + (bracketed or (words and not any(map(_is_value, row))))


def without_margins(frame: pl.DataFrame, ragged: Collection[int]) -> tuple[pl.DataFrame, int, list[Note]]:
    """Drop empty rows and footnotes. Also gives the index at which the footnotes began."""
    blank = _blank(frame.to_series(0))
    for cells in frame.get_columns()[1:]:
        if not blank.any():
            break
        blank &= _blank(cells)
    end = _footnotes(frame, blank, ragged)
    notes = []
    if remarks := frame[end:].filter(~blank[end:]).rows():
        text = _text([str(cell) for cell in remarks[0] if cell is not None])
        notes.append(
            Note(code="footnotes", message=f"Left out {counted(len(remarks), 'row')} below the table: {text}.")
        )
    if empty := int(blank.sum()):
        notes.append(Note(code="empty_rows", message=f"Left out {counted(empty, 'empty row')}."))
    return frame[:end].filter(~blank[:end]) if empty else frame[:end], end, notes


def _blank(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars() == "").fill_null(True) if cells.dtype == pl.String else cells.is_null()


def _footnotes(frame: pl.DataFrame, blank: pl.Series, ragged: Collection[int]) -> int:
    """Footnotes are sparse rows of words at the end, which follow an empty row or read like a remark."""
    end = frame.height
    if frame.width < 2:
        return end
    for i in range(frame.height - 1, max(frame.height - 50, 0), -1):
        cells = [str(cell).strip() for cell in frame.row(i) if cell is not None and str(cell).strip()]
        if not cells:
            continue
        remark = bool(_REMARK.search(cells[0])) and not _is_value(cells[0])
        if not _is_word(cells[0]) or not (len(cells) == 1 or (remark and i in ragged) or cells[0].endswith(":")):
            break
        if remark or (blank[i - 1] and not blank[: i - 1].any() and frame.row(i)[0]):
            end = i
    return end


def labelled_total(frame: pl.DataFrame) -> str | None:
    """The word, such as Total, that labels the last row."""
    cells = [cell.strip() for cell in frame.row(-1) if isinstance(cell, str)] if frame.height > 2 else []
    return next((cell for cell in cells if _TOTAL.fullmatch(cell)), None)


def sums_up(last: pl.DataFrame, columns: Sequence[pl.Series]) -> bool:
    """Whether at least half the numbers in the `last` row are, to rounding, the sums of the typed columns above."""
    verdicts = []
    for cell, values in zip(last.get_columns(), columns, strict=True):
        if values.dtype.is_numeric():
            found = reading(cell.cast(pl.String).str.strip_chars())
            numbers = values.cast(pl.Float64)
            total, size = float(numbers.sum()), float(numbers.abs().sum())
            if stated := [value for value in (found.point[0], found.comma[0]) if value is not None]:
                verdicts.append(any(abs(value - total) <= 0.005 * size for value in stated))
    return any(verdicts) and 2 * sum(verdicts) >= len(verdicts)
