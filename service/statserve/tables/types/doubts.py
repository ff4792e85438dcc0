"""What may surprise the user about a column that was read by the rules."""

import re

import polars as pl

from statserve.values import Note, listed, quoted

DATE_SERIALS = (20_000, 80_000)  # a spreadsheet's day numbers for 1954 to 2119
LEVELS_LISTED = 6

_DATE_NAME = re.compile(r"(?i)(?<![a-z])(?:date|datum)(?![a-z])")
_BARE_NUMBER = r"^-?(?:0|[1-9]\d{0,14})(?:\.\d+)?$"


def doubt_about(cells: pl.Series) -> Note | None:
    name = quoted(cells.name)
    if cells.dtype == pl.Int64 and _DATE_NAME.search(cells.name) and cells.is_between(*DATE_SERIALS).all():
        message = f"{name} was read as numbers. If they are a spreadsheet's dates, format them as dates there."
        return Note(code="date_serials", message=message)
    if cells.dtype != pl.String:
        return None
    levels = cells.drop_nulls().unique()
    if len(levels) and levels.str.contains(_BARE_NUMBER).all():
        message = f"{name} holds numbers as text, so it is a category. If it measures something, say so in `types`."
        return Note(code="numbers_as_text", message=message)
    if alike := levels.filter(levels.str.to_lowercase().is_duplicated()).sort().head(LEVELS_LISTED).to_list():
        message = f"In {name}, levels that differ only in letter case were kept apart: {listed(alike)}."
        return Note(code="levels_differ_in_case", message=message)
    return None
