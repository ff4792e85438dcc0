"""Dates in the usual spellings."""

import re
from dataclasses import dataclass
from typing import Literal

import polars as pl

Order = Literal["dmy", "mdy"]

ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d|$)"
LAST_YEAR = 2039  # a year of two digits falls in the century that ends here

_TIMES = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f%#z", " %H:%M%#z"]
_SHAPES = {
    r"\d{4}-\d\d?-\d\d?": ["%Y-%m-%d"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?-\d\d?-\d\d": ["%d-%m-%y", "%m-%d-%y"],
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}": ["%d %B %Y", "%d-%B-%Y"],
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d\d": ["%d %B %y", "%d-%B-%y"],
    r"[A-Za-z]{3,9} \d\d?,? \d{4}": ["%B %d, %Y", "%B %d %Y"],
}
_THREE_PARTS = re.compile(r"\w{1,9}[-/. ]\w{1,9},?[-/. ]\d")
_COMPACT = r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)"
_VERSION = re.compile(r"\d+\.\d\.\d\d$|\d\.\d+\.\d\d$")  # such as 1.2.10
_OFFSET = r":\d\d(?:\.\d+)?[+-]\d\d(?::?\d\d)?$"
_MIDNIGHT = r" 00:00(?::00(?:\.0+)?)?(?:Z|[+-][\d:]+)?$"


@dataclass(frozen=True)
class Dates:
    values: pl.Series
    guessed_order: Order | None = None  # set where the other order would read every cell too, and differently
    guessed_century: bool = False
    moved_to_utc: bool = False


def read_dates(cells: pl.Series, order: Order | None, usual_order: Order = "mdy") -> Dates | None:
    """The cells as dates, if all that are not null are dates of one shape."""
    present = cells.drop_nulls()
    if present.is_empty():
        return None
    if re.match(_COMPACT, present[0]):
        return read_dates(cells.str.replace(_COMPACT, "${1}-${2}-${3} ${4}:${5}:${6}"), order)
    if not (formats := _formats_of(present.head(1))):
        return None
    text = _uniform(cells)
    has_offsets = bool(text.str.contains(_OFFSET).any())
    if has_offsets and not (days := text.str.replace(_MIDNIGHT, "")).str.contains(":").any():
        text = days  # midnights are days, which UTC would move
        has_offsets = False
    guessed_order = None
    if formats[0].startswith("%d-%m"):
        values, guessed_order = _in_either_order(text, formats, order, "dmy" if "." in present[0][:3] else usual_order)
    else:
        values = _parse(text, formats)
    if values is None:
        return None
    has_short_years = formats[0].endswith("%y")
    if has_short_years:
        values = values.zip_with(values.dt.year() <= LAST_YEAR, values.dt.offset_by("-100y"))
    return Dates(values, guessed_order, guessed_century=has_short_years, moved_to_utc=has_offsets)


def _formats_of(example: pl.Series) -> list[str]:
    if not _THREE_PARTS.match(example[0]) or _VERSION.match(example[0]):
        return []
    text = _uniform(example)[0]
    return next((formats for shape, formats in _SHAPES.items() if re.match(rf"{shape}(?: |$)", text)), [])


def _in_either_order(
    text: pl.Series, formats: list[str], order: Order | None, usual_order: Order
) -> tuple[pl.Series | None, Order | None]:
    """The dates, and the order if it was a guess."""
    day_first = None if order == "mdy" else _parse(text, formats[:1])
    month_first = None if order == "dmy" else _parse(text, formats[1:])
    if day_first is None or month_first is None or day_first.equals(month_first):
        return month_first if day_first is None else day_first, None
    return day_first if usual_order == "dmy" else month_first, usual_order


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
    """Dates, if none has a time of day where it was written. Otherwise times, in UTC if they have a zone."""
    local = values.dt.replace_time_zone(None) if values.dtype != pl.Date else values
    return local.dt.date() if (local.dt.truncate("1d") == local).all() else values.cast(pl.Datetime("us"))
