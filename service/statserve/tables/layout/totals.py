"""A last row that sums the others."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import isnan

import polars as pl

MOST_SUMMARIES = 6  # rows such as Average, below the total
ROUNDING = 0.005  # how far a row labelled Total may be from the sums, relative to them
UNLABELLED_ROUNDING = 0.001
# A row of data can equal the sum of others by chance, though hardly in this many digits.
DIGITS_WITH_LABEL = 2
DIGITS_WITHOUT_LABEL = 4
FEWEST_ADDENDS = 3
DOUBLING_SLACK = 0.02
SCREENED_COLUMNS = 8  # if none of the first few is a sum, the others are not tried

_TOTAL = re.compile(
    r"(?i)(?:grand |overall )?(?:totals?|sum|all|summe|(?:ins)?gesamt|totaal|totale"
    r"|итого|всего|[合总總][计計]|합계|รวม)(?:\s*[:(].*| \d{4})?"
)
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
    if len(columns[0]) <= FEWEST_ADDENDS:
        return False
    screened = islice(_numbers_with_columns(row, columns), SCREENED_COLUMNS)
    if not any(_is_sum(cell, values[:-1], UNLABELLED_ROUNDING) for cell, values in screened):
        return False
    if any(map(_ends_like_data, columns)):
        return False
    numbers = list(_numbers_with_columns(row, [values[:-1] for values in columns]))
    sums = [(cell, values) for cell, values in numbers if _is_sum(cell, values, UNLABELLED_ROUNDING)]
    if 2 * len(sums) < len(numbers):
        return False
    totals = [re.sub(r"\D", "", str(cell).removesuffix(".0")) for cell, values in sums if _is_telling(values)]
    if len(numbers) < len(row):  # it has a label, or a gap in the place of one
        return sum(len(digits.lstrip("0")) for digits in totals) >= DIGITS_WITH_LABEL
    return sum(len(digits.strip("0")) for digits in totals) >= DIGITS_WITHOUT_LABEL


def _ends_like_data(values: pl.Series) -> bool:
    """A row of totals has no date or truth, and no level that the other rows have."""
    if values.dtype.is_numeric() or values[-1] is None:
        return False
    return values.dtype != pl.String or bool((values[:-1] == values[-1]).any())


def _numbers_with_columns(row: Sequence[object], columns: Sequence[pl.Series]) -> Iterator[tuple[object, pl.Series]]:
    pairs = zip(row, columns, strict=True)
    return ((cell, values) for cell, values in pairs if values.dtype.is_numeric() and _readings(cell))


def _is_sum(cell: object, values: pl.Series, tolerance: float) -> bool:
    total = _size_of_sum(values)
    return any(abs(stated - total) <= tolerance * total for stated in _readings(cell))


def _is_telling(terms: pl.Series) -> bool:
    """An ordinary value can equal the sum of terms that cancel, that one of them dwarfs, or that keep doubling."""
    keeps_doubling = all(_is_sum(terms[-back], terms[:-back], DOUBLING_SLACK) for back in (1, 2))
    sizes = terms.cast(pl.Float64).abs().drop_nans()
    return not keeps_doubling and bool((sizes < (1 - ROUNDING) * _size_of_sum(terms)).all())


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
