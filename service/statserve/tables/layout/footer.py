"""Where a table ends: empty rows, footnotes and totals."""

import re
from collections.abc import Collection, Sequence

import polars as pl

from statserve.tables.layout.cells import is_word, shown
from statserve.tables.table import first
from statserve.tables.types.numbers import reading
from statserve.values import Note, counted

GAP = "empty_rows_among_data"

_FOOTNOTE = re.compile(r"(?i)[#*†]+ |©|```|(?:sources?|notes?|quelle)\s*\d*\s*[:.]|\(?\d+ rows")
_TOTAL = re.compile(r"(?i)(?:grand |overall )?(?:totals?|sum|summe|gesamt|totaal|totale)(?:\s*[:(].*| \d{4})?")
_SUMMARY = re.compile(r"(?i)(?:average|avg|mean|median|count|min|max|mittelwert)\W*")


def without_margins(frame: pl.DataFrame, ragged: Collection[int]) -> tuple[pl.DataFrame, int, list[Note]]:
    """Drop empty rows and footnotes. Also gives the index at which the footnotes began."""
    blank = _blank(frame.to_series(0))
    if frame.width == 1:
        blank = frame.to_series(0).is_null()  # a lone "" is how pandas writes a missing value
    for cells in frame.get_columns()[1:]:
        if not blank.any():
            break
        blank &= _blank(cells)
    end = _footnotes(frame, blank, ragged)
    notes = []
    if remarks := frame[end:].filter(~blank[end:]).rows():
        text = shown([str(cell) for cell in remarks[0] if cell is not None])
        notes.append(
            Note(code="footnotes", message=f"Left out {counted(len(remarks), 'row')} below the table: {text}.")
        )
    if empty := int(blank.sum()):
        gap = first(blank[:end] & (~blank[:end]).cum_max(reverse=True))
        where = "" if gap is None else f", the first of them before row {gap + 1:,} of the data"
        message = f"Left out {counted(empty, 'empty row')}{where}."
        notes.append(Note(code="empty_rows" if gap is None else GAP, message=message))
    return frame[:end].filter(~blank[:end]) if empty else frame[:end], end, notes


def _blank(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars() == "").fill_null(True) if cells.dtype == pl.String else cells.is_null()


def _footnotes(frame: pl.DataFrame, blank: pl.Series, ragged: Collection[int]) -> int:
    """A last row with a name and no values is data. A footnote says that it is one, or stands apart, or is prose."""
    end = frame.height
    for i in range(frame.height - 1, max(frame.height - 50, 0), -1):
        cells = [str(cell).strip() for cell in frame.row(i) if cell is not None and str(cell).strip()]
        if not cells:
            continue
        marked, alone = bool(_FOOTNOTE.match(cells[0])), len(cells) == 1 < frame.width and bool(frame.row(i)[0])
        prose = i in ragged and (marked or ": " in cells[0] or cells[0].count(" ") > 2)
        apart = blank[i - 1] and not (i > 3 and blank[i - 3] and not blank[i - 2])  # unless every other row is empty
        if not (marked or (is_word(cells[0]) and (alone or prose or cells[0].endswith(":")))):
            break
        if prose or apart or (marked and alone):
            end = i
    return end


def labelled_total(frame: pl.DataFrame) -> int | None:
    """The row labelled Total, if it is last or only such rows as Average follow it."""
    for i in range(frame.height - 1, max(frame.height - 6, 1), -1):
        cells = [cell.strip() for cell in frame.row(i) if isinstance(cell, str)]
        if any(map(_TOTAL.fullmatch, cells)):
            return i
        if not any(map(_SUMMARY.fullmatch, cells)):
            break
    return None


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
