"""Reading a column as the type that it had in training, whatever it was sent as."""

import polars as pl

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats
from statserve.tables.read.typed import as_text
from statserve.tables.table import ColumnType, first, type_of
from statserve.tables.types.dates import read_dates
from statserve.tables.types.inference import LOOSE_TRUTHS
from statserve.tables.types.numbers import MISSING, reading
from statserve.values import quoted


def cast_to(cells: pl.Series, kind: ColumnType) -> pl.Series:
    given = type_of(cells.dtype)
    if given == kind:
        return cells
    if (given, kind) == ("boolean", "number"):
        return cells.cast(pl.Int64)
    text = as_text(cells)
    if kind == "category":
        return text
    text = text.set(text.str.contains(MISSING), None)
    if kind == "number":
        found = reading(text)
        values = found.values(found.mark or ".")
    elif kind == "boolean":
        values = text.str.to_lowercase().replace_strict(LOOSE_TRUTHS, default=None, return_dtype=pl.Boolean)
    else:
        dates = read_dates(text, None)
        values = dates.values if dates and not dates.guessed else text.clear(len(text)).cast(pl.Date)
    if (row := first(values.is_null() & text.is_not_null())) is not None:
        wanted = {"number": "a number", "boolean": "true or false", "date": "dates written as 2024-01-31"}[kind]
        detail = f"Column {quoted(cells.name)}, row {row + 1:,}, holds {quoted(text[row])}; the model needs {wanted}."
        raise InvalidInput("wrong_type", detail)
    return values.alias(cells.name)


def as_floats(cells: pl.Series) -> Floats:
    """Numbers, booleans as 0 and 1, or dates as days since 1970, with NaN for missing."""
    if cells.dtype.is_temporal():
        cells = cells.cast(pl.Datetime("us")).dt.epoch("us") / 86_400e6
    return (cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)).to_numpy()


def numbers_if_exact(cells: pl.Series) -> pl.Series:
    """Text as numbers, if they would be written back just as they are."""
    for dtype in (pl.Int64, pl.Float64) if cells.dtype == pl.String else ():
        values = cells.cast(dtype, strict=False)
        if as_text(values).equals(cells) or values.cast(pl.String).equals(cells):
            return values
    return cells
