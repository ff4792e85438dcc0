"""Putting rows in time order, for ordered folds, or refusing where that order is in doubt."""

import re

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Ints
from statserve.values import Note, listed, quoted

_DIGITS = re.compile(r"[0-9]+")
_TIME_NAME = re.compile(r"(?i)(?<![a-z])(year|quarter|month|week|day|date|time|timestamp|period)(?![a-z])")
YEAR_DIGITS = 4


def periods_of_column(cells: pl.Series) -> Ints:
    """Each row's rank in time. Text is ordered by the numbers in it, so that "week 2" comes before "week 10"."""
    if cells.dtype == pl.String:
        labels = sorted(_checked(cells), key=_numbers_in)
        cells = cells.cast(pl.Enum(labels)).to_physical()
    return ranks(cells)


def periods_of_rows(frame: pl.DataFrame) -> tuple[Ints, list[Note]]:
    """The rows' own order, or its reverse if the table's dates run from the newest."""
    dates = [cells for cells in frame.get_columns() if cells.dtype.is_temporal()]
    named = [cells for cells in frame.get_columns() if cells.dtype.is_numeric() and _TIME_NAME.search(cells.name)]
    positions = np.arange(frame.height)
    for clocks in (dates, named):
        moving = [cells.drop_nulls() for cells in clocks if cells.drop_nulls().n_unique() > 1]
        if any(cells.is_sorted() for cells in moving):
            break
        if falling := [cells.name for cells in moving if cells.is_sorted(descending=True)]:
            message = f"{quoted(falling[0])} runs from the newest row to the oldest, so the last rows train first."
            return positions[::-1], [Note(code="newest_first", message=message)]
        if moving and clocks is dates:
            raise InvalidInput(
                "unordered_rows",
                f"cv.ordered takes the rows in their order, but {quoted(moving[0].name)} is not in time order."
                " Name the column that gives the order in cv.column, with cv.folds; a derived `row` keeps the table's.",
            )
    return positions, []


def ranks(cells: pl.Series) -> Ints:
    """Equal values share a rank."""
    return cells.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _checked(cells: pl.Series) -> list[str]:
    """Labels have a sure order if they differ only in one number, or in numbers of which the first is a year."""
    labels: list[str] = cells.drop_nulls().unique().sort().to_list()
    if len({_DIGITS.sub("0", label) for label in labels}) == 1:
        places = zip(*(_DIGITS.findall(label) for label in labels), strict=True)
        varying = [numbers for numbers in places if len(set(numbers)) > 1]
        if len(varying) <= 1 or all(len(number) == YEAR_DIGITS for number in varying[0]):
            return labels
    raise InvalidInput(
        "unordered_column",
        f"cv.ordered needs the order of {quoted(cells.name)}, but {listed(labels, 4)} may not be in time order."
        " Use a column of numbers or dates.",
    )


def _numbers_in(label: str) -> list[tuple[int, str]]:
    numbers = (number.lstrip("0") for number in _DIGITS.findall(label))
    return [(len(number), number) for number in numbers]
