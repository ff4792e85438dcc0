"""A workbook's sheet to a grid."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from statserve.errors import InvalidInput
from statserve.tables.layout.cells import is_value
from statserve.tables.layout.grid import Grid, columns_needed_as_text
from statserve.tables.layout.header import SAMPLE_ROWS, find_header
from statserve.tables.table import ColumnType, ReadOptions, match
from statserve.tables.types.numbers import LARGEST_EXACT, NUMERIC_SHARE
from statserve.values import Note, listed, quoted

SHEETS_LISTED = 50

_COMMA_IN_NUMBER = re.compile(r"\d,\d")


def read_workbook(data: bytes, options: ReadOptions, expected: Mapping[str, ColumnType]) -> Grid:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _first_sheet_with_table(book) if options.sheet is None else _named_sheet(book, options.sheet)
        rows = _rows(sheet)
    except CalamineError as error:
        detail = f"The file is a damaged or truncated workbook, or no workbook ({error}). Save it again as xlsx."
        raise InvalidInput("damaged_file", detail) from error
    sample = rows[: SAMPLE_ROWS + (options.header_row or 0)]
    header = find_header(
        [[(_text(cell) or "").strip() for cell in row] for row in sample], options.header_row, expected
    )
    if others := [name for name in book.sheet_names if name != sheet.name]:
        message = f"Read the sheet {quoted(sheet.name)}. Set `sheet` to read another: {listed(others, SHEETS_LISTED)}."
        header = replace(header, notes=[Note(code="sheet", message=message), *header.notes])
    columns = list(zip(*rows[header.start :], strict=True)) or [()] * len(header.names)
    return Grid(header, _frame(columns, columns_needed_as_text(header.names, options, expected), options))


def _named_sheet(book: CalamineWorkbook, asked: str) -> CalamineSheet:
    if (name := match(asked, book.sheet_names)) is None:
        detail = f"There is no sheet {quoted(asked)}, only {listed(book.sheet_names, SHEETS_LISTED)}."
        raise InvalidInput("unknown_sheet", detail)
    return _load(book, name)


def _first_sheet_with_table(book: CalamineWorkbook) -> CalamineSheet:
    """The first that is visible and more than a cover page, or else the longest."""
    others = []
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet:
            sheet = _load(book, about.name)
            if about.visible == SheetVisibleEnum.Visible and sheet.height > 1 and sheet.width > 1:
                return sheet
            others.append(sheet)
    if not any(sheet.height for sheet in others):
        raise InvalidInput("empty_file", "Every sheet of the workbook is empty. Send a table with at least one row.")
    return max(others, key=lambda sheet: sheet.height)


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in an ods file
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _rows(sheet: CalamineSheet) -> list[list[Any]]:
    """The sheet from its first row and its first used column. A cell merged down a column is in each of its rows."""
    if sheet.start is None:
        return []
    top, left = sheet.start
    empty_rows: list[list[Any]] = [[None] * sheet.width for _ in range(top)]
    rows = empty_rows + sheet.to_python(preserve_errors=True, empty_as_none=True)
    for (first_row, column), (last_row, _) in sheet.merged_cell_ranges or ():
        if 0 <= column - left < sheet.width:
            for row in rows[first_row + 1 : last_row + 1]:
                row[column - left] = rows[first_row][column - left]
    return rows


def _frame(columns: Sequence[Sequence[Any]], needed_as_text: set[int], options: ReadOptions) -> pl.DataFrame:
    """Columns of nothing but numbers stay numbers. The others become text, to be typed as any file's text is."""
    is_numeric = [set(map(type, cells)) <= {float, int, NoneType} for cells in columns]
    texts = (cell for cells, numeric in zip(columns, is_numeric, strict=True) if not numeric for cell in cells)
    has_commas = options.decimal == "," or any(
        isinstance(cell, str) and _COMMA_IN_NUMBER.search(cell) for cell in texts
    )
    series = []
    for j, cells in enumerate(columns):
        if is_numeric[j] and j not in needed_as_text:
            series.append(_numbers(str(j), cells))
        else:
            spelling = _text_without_point if has_commas and _is_mostly_numbers(cells) else _text
            series.append(pl.Series(str(j), map(spelling, cells), pl.String))
    return pl.DataFrame(series)


def _numbers(name: str, cells: Sequence[float | None]) -> pl.Series:
    values = pl.Series(name, cells, pl.Float64)
    is_whole = (values == values.floor()) & (values.abs() <= LARGEST_EXACT)
    return values.cast(pl.Int64) if is_whole.all() else values


def _is_mostly_numbers(cells: Sequence[Any]) -> bool:
    present = [cell for cell in cells if cell is not None]
    return sum(isinstance(cell, float) or is_value(str(cell)) for cell in present) > NUMERIC_SHARE * len(present)


def _text(cell: Any) -> str | None:
    match cell:
        case None | str():
            return cell
        case bool():
            return str(cell).lower()
        case float():
            return f"{cell:.0f}" if cell.is_integer() and abs(cell) < 2**63 else repr(cell)
        case timedelta():
            minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
            return f"{'-' if cell < timedelta() else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return "#N/A"
    return str(cell)


def _text_without_point(cell: Any) -> str | None:
    """The number 3.125 as 3125e-3, so that the decimal commas of text cells have no bearing on it."""
    if not isinstance(cell, float) or cell.is_integer():
        return _text(cell)
    _, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' if cell < 0 else ''}{''.join(map(str, digits))}e{exponent}"
