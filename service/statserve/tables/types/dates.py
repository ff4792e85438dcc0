"""Dates in the usual spellings."""

import re
from dataclasses import dataclass
from typing import Literal

import polars as pl

Order = Literal["dmy", "mdy"]

ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d|$)"

_TIMES = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f%#z", " %H:%M%#z"]
_SHAPES = {
    r"\d{4}-\d\d?-\d\d?": ["%Y-%m-%d"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?-\d\d?-\d\d": ["%d-%m-%y", "%m-%d-%y"],
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}": ["%d %B %Y", "%d-%B-%Y"],
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d\d": ["%d %B %y", "%d-%B-%y"],
    r"[A-Za-z]{3,9} \d\d?,? \d{4}": ["%B %d, %Y", "%B %d %Y"],
}


@dataclass(frozen=True)
class Dates:
    values: pl.Series
    guessed: Order | None = None  # set where the other order would read every cell too, and differently


def read_dates(cells: pl.Series, order: Order | None, usual: Order = "mdy") -> Dates | None:
    """The cells as dates, if all that are not null are dates of one shape."""
    present = cells.drop_nulls()
    if present.is_empty() or not re.match(r"\w{1,9}[-/. ]\w{1,9},?[-/. ]\d", present[0]):
        return None
    head = _uniform(present.head(1))[0]
    formats = next((formats for shape, formats in _SHAPES.items() if re.match(rf"{shape}(?: |$)", head)), None)
    if formats is None or re.match(r"\d+\.\d\.\d\d$|\d\.\d+\.\d\d$", present[0]):  # 1.2.10 is a version
        return None
    text = _uniform(cells)
    if not formats[0].startswith("%d-%m"):
        values = _parse(text, formats)
        return None if values is None else Dates(values)
    day_first = None if order == "mdy" else _parse(text, formats[:1])
    month_first = None if order == "dmy" else _parse(text, formats[1:])
    if day_first is None or month_first is None or day_first.equals(month_first):
        values = month_first if day_first is None else day_first
        return None if values is None else Dates(values)
    guess: Order = "dmy" if "." in present[0][:3] else usual
    return Dates(day_first if guess == "dmy" else month_first, guess)


def _uniform(cells: pl.Series) -> pl.Series:
    return cells.str.replace(r"^(\d+)[/.](\d+)[/.]", "${1}-${2}-").str.replace(r"(\d)T(\d)", "${1} ${2}")


def _parse(text: pl.Series, formats: list[str]) -> pl.Series | None:
    values = pl.Series(text.name, [None], pl.Datetime("us")).new_from_index(0, len(text))
    for time in _TIMES:
        for day in formats:
            parsed = text.str.to_datetime(day + time, time_unit="us", strict=False)
            values = values.fill_null(parsed.dt.replace_time_zone(None))
            if values.count() == text.count():
                return plain_dates(values)
    return None


def plain_dates(values: pl.Series) -> pl.Series:
    """Dates, if none has a time of day."""
    return values.dt.date() if (values.dt.truncate("1d") == values).all() else values
