"""A last row that sums the others."""

import re
from collections.abc import Sequence
from contextlib import suppress
from math import isnan

import polars as pl

MOST_SUMMARIES = 6  # rows such as Average, below the total
ROUNDING = 0.005  # how far a row labelled Total may be from the sums, relative to them
UNLABELLED_ROUNDING = 0.001
# A row of data can equal the sum of others by chance, though hardly in this many digits.
DIGITS_WITH_LABEL = 2
DIGITS_WITHOUT_LABEL = 4
FEWEST_ADDENDS = 3

_TOTAL = re.compile(r"(?i)(?:grand |overall )?(?:totals?|sum|summe|gesamt|totaal|totale)(?:\s*[:(].*| \d{4})?")
_SUMMARY = re.compile(r"(?i)(?:average|avg|mean|median|count|min|max|mittelwert)\W*")


def labelled_total(frame: pl.DataFrame) -> int | None:
    """The row labelled Total, if it is last or only such rows as Average follow it."""
    for row in range(frame.height - 1, max(frame.height - MOST_SUMMARIES, 1), -1):
        cells = [cell.strip() for cell in frame.row(row) if isinstance(cell, str)]
        if any(map(_TOTAL.fullmatch, cells)):
            return row
        if not any(map(_SUMMARY.fullmatch, cells)):
            break
    return None


def sums_up(row: Sequence[object], above: Sequence[pl.Series]) -> bool:
    """Whether at least half the numbers in a row are, to rounding, the sums of the typed columns above it."""
    verdicts = [_is_sum(cell, values, ROUNDING) for cell, values in _numbers_with_columns(row, above)]
    return any(verdicts) and 2 * sum(verdicts) >= len(verdicts)


def ends_in_sums(row: Sequence[object], columns: Sequence[pl.Series]) -> bool:
    """Whether the typed columns' last row, whose cells were `row`, sums the others too well for it to be chance."""
    if len(columns[0]) <= 2:
        return False
    above = [values[:-1] for values in columns]
    numbers = _numbers_with_columns(row, above)
    totals = [
        cell for cell, values in numbers if _is_sum(cell, values, UNLABELLED_ROUNDING) and _exceeds_its_terms(values)
    ]
    if 2 * len(totals) <= len(numbers):
        return False
    labels = [(cell, values) for cell, values in zip(row, above, strict=True) if values.dtype == pl.String]
    if any(cell and (values == cell).any() for cell, values in labels):
        return False
    has_label = len(numbers) < len(row)
    digits = sum(len(re.sub(r"\D", "", str(cell).removesuffix(".0")).lstrip("0")) for cell in totals)
    return digits >= (DIGITS_WITH_LABEL if has_label and len(above[0]) >= FEWEST_ADDENDS else DIGITS_WITHOUT_LABEL)


def _numbers_with_columns(row: Sequence[object], columns: Sequence[pl.Series]) -> list[tuple[object, pl.Series]]:
    pairs = zip(row, columns, strict=True)
    return [(cell, values) for cell, values in pairs if values.dtype.is_numeric() and _readings(cell)]


def _is_sum(cell: object, values: pl.Series, tolerance: float) -> bool:
    total = _size_of_sum(values)
    return any(abs(stated - total) <= tolerance * total for stated in _readings(cell))


def _exceeds_its_terms(values: pl.Series) -> bool:
    """A sum with one large term, or whose terms cancel, could be an ordinary value."""
    return bool((values.cast(pl.Float64).abs().drop_nans() < (1 - ROUNDING) * _size_of_sum(values)).all())


def _size_of_sum(values: pl.Series) -> float:
    numbers = values if values.dtype.is_float() else values.cast(pl.Float64)
    total = float(numbers.sum())
    return abs(float(numbers.drop_nans().sum()) if isnan(total) else total)


def _readings(cell: object) -> list[float]:
    """The sizes that a cell could state, with either decimal mark."""
    if isinstance(cell, int | float):
        return [abs(cell)]
    digits = re.sub(r"[^\d.,]", "", str(cell or ""))
    sizes = []
    for spelling in (str(cell), digits.replace(",", ""), digits.replace(".", "").replace(",", ".")):
        with suppress(ValueError):
            sizes.append(abs(float(spelling)))
    return sizes
