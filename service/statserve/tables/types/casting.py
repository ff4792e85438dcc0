"""Reading a column as the type that it had in training, whatever it was sent as."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from statserve.errors import InvalidInput
from statserve.tables.table import ColumnType, first, type_of
from statserve.tables.types.dates import read_dates
from statserve.tables.types.numbers import MISSING, parse_numbers
from statserve.tables.types.text import LOOSE_TRUTHS, as_booleans, as_text
from statserve.values import quoted

MICROSECONDS_A_DAY = 86_400e6

_WORDING = {"number": "a number", "boolean": "true or false", "date": "dates written as 2024-01-31"}


def cast_to(cells: pl.Series, kind: ColumnType) -> pl.Series:
    sent_as = type_of(cells.dtype)
    if sent_as == kind:
        return cells
    if sent_as == "boolean" and kind == "number":
        return cells.cast(pl.Int64)
    text = as_text(cells)
    if kind == "category":
        return text
    text = text.set(text.str.contains(MISSING), None)
    values = _parsed(text, kind)
    if (row := first(values.is_null() & text.is_not_null())) is not None:
        where = f"Column {quoted(cells.name)}, row {row + 1:,}, holds {quoted(text[row])}"
        raise InvalidInput("wrong_type", f"{where}; the model needs {_WORDING[kind]}.")
    return values.alias(cells.name)


def _parsed(text: pl.Series, kind: ColumnType) -> pl.Series:
    """Null where a cell is not of this kind."""
    if kind == "number":
        numbers = parse_numbers(text)
        return numbers.values(numbers.mark or ".")
    if kind == "boolean":
        return as_booleans(text, LOOSE_TRUTHS)
    dates = read_dates(text, None)
    return dates.values if dates and not dates.guessed_order else text.clear(len(text)).cast(pl.Date)


def as_floats(cells: pl.Series) -> NDArray[np.float64]:
    """Numbers, booleans as 0 and 1, or dates as days since 1970, with NaN for missing."""
    if isinstance(cells.dtype, pl.Float64):
        return cells.to_numpy()
    if cells.dtype.is_temporal():
        cells = cells.cast(pl.Datetime("us")).dt.epoch("us") / MICROSECONDS_A_DAY
    return cells.cast(pl.Float64).to_numpy()


def numbers_if_exact(cells: pl.Series) -> pl.Series:
    """Text as numbers, if they would be written back just as they are."""
    for dtype in (pl.Int64, pl.Float64) if cells.dtype == pl.String else ():
        values = cells.cast(dtype, strict=False)
        if as_text(values).equals(cells) or values.cast(pl.String).equals(cells):
            return values
    return cells
