"""Cells that stay text or become booleans, and the guard that keeps text from running as a spreadsheet's formula."""

import re
from collections.abc import Mapping

import polars as pl

from statserve.tables.types.numbers import SPREADSHEET_ERROR

QUOTED_NA = '"NA"'  # how the delimited reader hands on an NA that was in quotes
TRUTHS = {"t": True, "true": True, "f": False, "false": False}
LOOSE_TRUTHS = TRUTHS | dict.fromkeys(["yes", "y", "1", "1.0"], True) | dict.fromkeys(["no", "n", "0", "0.0"], False)

# Text that a spreadsheet would run, or that would be mistaken for such text with its guard on.
FORMULA = r"^('*[=+\-@]|[\t\r])"
_GUARDED = r"^'('*[=+\-@])"
_SINGLE_QUOTED = r"^'[^']*'$"  # as '-1' is, whose first apostrophe is no guard


def clean_text(cells: pl.Series) -> pl.Series:
    """Trimmed and composed, with empty cells null."""
    if not cells.str.contains(r"^$|^\s|[\s\x00]$|[^\x00-\u02ff]").any():
        return cells
    return cells.str.strip_chars().str.strip_chars_end("\0").str.normalize("NFC").replace("", None)


def as_text(values: pl.Series) -> pl.Series:
    """As a person would write them: 7, not 7.0."""
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def as_booleans(cells: pl.Series, truths: Mapping[str, bool]) -> pl.Series:
    """Null where a cell is none of the `truths`."""
    return cells.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Boolean)


def are_booleans(cells: pl.Series) -> bool:
    """Whether all are true or false. A column of nothing but F could as well be a sex or a grade."""
    present = cells.drop_nulls()
    if present.is_empty() or present[0].lower() not in TRUTHS:
        return False
    spellings = set(present.unique().str.to_lowercase())
    return spellings <= TRUTHS.keys() and spellings not in ({"t"}, {"f"})


def as_levels(cells: pl.Series, *, keep_na: bool) -> pl.Series:
    """A spreadsheet's errors are missing, and so is a bare NA, unless it stands among other two-letter codes."""
    if not cells.str.contains("""^(?:NA$|["'#])""").any():
        return cells
    missing = cells.str.contains(f"^{SPREADSHEET_ERROR}$")
    if not keep_na and not _are_two_letter_codes(cells):
        missing |= cells == "NA"
    levels = cells.set(missing, None).replace(QUOTED_NA, "NA")
    if not levels.str.starts_with("'").any():
        return levels
    return levels.zip_with(levels.str.contains(_SINGLE_QUOTED), levels.str.replace(_GUARDED, "${1}"))


def name_without_guard(name: str) -> str:
    return name if re.match(_SINGLE_QUOTED, name) else re.sub(_GUARDED, r"\1", name)


def _are_two_letter_codes(cells: pl.Series) -> bool:
    distinct = cells.unique()
    others = distinct.filter(distinct != "NA")
    return bool(len(others) and 2 * others.str.contains("^[A-Z]{2}$").sum() >= len(others))
