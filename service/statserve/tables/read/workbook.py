"""A workbook's sheet to a grid."""

from collections.abc import Mapping
from dataclasses import replace

import fastexcel
import polars as pl

from statserve.errors import InvalidInput
from statserve.tables.layout.grid import Grid
from statserve.tables.layout.header import find_head
from statserve.tables.table import ColumnType, ReadOptions, match
from statserve.values import Note, listed, quoted


def read_workbook(data: bytes, options: ReadOptions, expected: Mapping[str, ColumnType]) -> Grid:
    try:
        book = fastexcel.read_excel(data)
        sheet, cells = _sheet(book, options.sheet)
    except fastexcel.FastExcelError as error:
        detail = (
            "The file is a damaged or truncated workbook, or an archive that is no workbook. Save it again as xlsx."
        )
        raise InvalidInput("damaged_file", detail) from error
    rows = [[(cell or "").strip() for cell in row] for row in cells.head(200 + (options.header_row or 0)).rows()]
    head = find_head(rows, options.header_row, expected)
    if others := [name for name in book.sheet_names if name != sheet]:
        message = f"Read the sheet {quoted(sheet)}. The option sheet chooses another: {listed(others, 50)}."
        head = replace(head, notes=[Note(code="sheet", message=message), *head.notes])
    columns = cells[head.start :].get_columns()
    if options.decimal == "," or any(column.str.contains(r"\d,\d").any() for column in columns):
        columns = [_without_points(column) for column in columns]
    return Grid(head, pl.DataFrame(columns))


def _without_points(cells: pl.Series) -> pl.Series:
    """Write a cell's 3.125 as 3125e-3, so that the decimal commas of text cells have no bearing on it."""
    if 3 * cells.str.contains(r"^-?[\d.,]+$").sum() <= 2 * cells.count():
        return cells
    decimals = cells.str.extract(r"^-?\d+\.(\d*[1-9])$").str.len_chars().cast(pl.String)
    return (cells.str.replace(".", "", literal=True) + "e-" + decimals).fill_null(cells)


def _sheet(book: fastexcel.ExcelReader, asked: str | None) -> tuple[str, pl.DataFrame]:
    """The sheet asked for, or else the first that is visible and more than a cover page."""
    if asked is not None:
        if (name := match(asked, book.sheet_names)) is None:
            raise InvalidInput(
                "unknown_sheet", f"There is no sheet {quoted(asked)}, only {listed(book.sheet_names, 50)}."
            )
        return name, _cells(book, name)
    sizes = {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, schema_sample_rows=1)
        if sheet.visible == "visible" and sheet.height > 1 and sheet.width > 1:
            return name, _cells(book, name)
        sizes[name] = sheet.height
    if not any(sizes.values()):
        raise InvalidInput("empty_file", "Every sheet of the workbook is empty. Send a table with at least one row.")
    name = max(sizes, key=lambda name: sizes[name])
    return name, _cells(book, name)


def _cells(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Every cell as text. fastexcel rounds the numbers that it turns to text, so those are read a second time."""
    text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return pl.DataFrame(
        [
            numbers.cast(pl.String).zip_with((cells.cast(pl.Float64, strict=False) != numbers).fill_null(False), cells)
            for cells, numbers in zip(text.get_columns(), exact.get_columns(), strict=True)
        ]
    )
