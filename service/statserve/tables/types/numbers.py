"""Numbers as people write them: with decimal commas, thousands marks, currencies, units and brackets."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import polars as pl

Mark = Literal[".", ","]
MARKS: tuple[Mark, Mark] = (".", ",")

NUMERIC_SHARE = 2 / 3  # a column with more numbers than this is meant to be one of numbers
LARGEST_EXACT = 2**53
PROVING_CELLS = 20

SPREADSHEET_ERROR = r"#(?:N/A|N/D|NV|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|WERT!)"
MISSING = rf'(?i)^(?:"?NA"?|n/a|n\.a\.|<NA>|[+-]?NaN|null|none|\\N|\?|:|…|\.+|[-–—]+|\*+|#+|{SPREADSHEET_ERROR})$'

_CURRENCY = r"(?:[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN)"
_SCALE_FREE_UNIT = rf"{_CURRENCY}|°[CF]?"  # a number means the same with or without one
_UNIT = rf"{_SCALE_FREE_UNIT}|%| [\pL][\pL/²³]{{0,7}}$"
_GRAMMAR = {
    ".": r"^[+-]?(?:\d*|[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?: \d{3})+|(?:'\d{3})+))(?:\.\d*)?(?:[eE][+-]?\d+)?$",
    ",": r"^[+-]?(?:\d*|[1-9]\d{0,2}(?:(?:\.\d{3})+|(?: \d{3})+|(?:'\d{3})+))(?:,\d*)?(?:[eE][+-]?\d+)?$",
}
_DECIMAL = re.compile(r"-?[0-9]+([.,])[0-9]+(?:[eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_INFINITY = r"(?i)^[+-]?inf(?:inity)?$"


@dataclass(frozen=True)
class Numbers:
    """A column of text, read with each decimal mark. A cell that is no number with that mark is null."""

    bare: pl.Series  # the cells without their unit, and with their signs in front
    unit: str | None = None
    decorated: bool = False  # whether anything was taken off
    clashing_units: list[str] = field(default_factory=list)  # which differ from cell to cell, and so were left on

    @cached_property
    def with_point(self) -> pl.Series:
        return _parse(self.bare, ".")

    @cached_property
    def with_comma(self) -> pl.Series:
        return _parse(self.bare, ",")

    def values(self, mark: Mark) -> pl.Series:
        return self.with_point if mark == "." else self.with_comma

    @cached_property
    def mark(self) -> Mark | None:
        """The decimal mark that reads more of the cells, if either does."""
        if self.with_point.count() == self.with_comma.count():
            return None
        return max(MARKS, key=lambda mark: self.values(mark).count())

    @cached_property
    def are_most(self) -> bool:
        """Whether most of the cells are numbers."""
        return max(self.with_point.count(), self.with_comma.count()) > NUMERIC_SHARE * self.bare.count()


def parse_numbers(cells: pl.Series) -> Numbers:
    """From trimmed cells, the missing ones null."""
    if not cells.str.contains(r"[^0-9.,eE+-]|-$").any():
        return Numbers(cells)
    cells = cells.str.normalize("NFKC").str.replace_many(["−", "–", "’", "\t"], ["-", "-", "'", " "])
    bare = cells.str.replace(_UNIT, "").str.replace_all(r"^\s+|\s+$|^([(+-]+)\s+|\s+(\))$", "${1}${2}")
    bare = bare.str.replace(r"^-$", "0").str.replace(r"^\((.+)\)$|^([^-].*?)\s*-$", "-${1}${2}")
    is_number = bare.str.contains(rf"^[+-]?[\d.,' ]+(?:[eE][+-]?\d+)?$|{_INFINITY}").fill_null(value=False)
    cell_units = cells.filter(is_number).str.extract(f"({_UNIT})").str.strip_chars()
    units = cell_units.drop_nulls().unique().sort()
    # Beside 950, "12 K" may be on another scale, and so may 15% beside 0.12. Only zero is the same on all.
    is_partial = (cell_units.is_null() & bare.filter(is_number).str.contains("[1-9]")).any()
    if len(units) > 1 or (is_partial and not units.str.contains(f"^(?:{_SCALE_FREE_UNIT})$").all()):
        return Numbers(cells, clashing_units=units.to_list() if is_number.sum() == cells.count() else [])
    decorated = bool((bare != cells).filter(is_number).any())
    return Numbers(bare.zip_with(is_number, cells), units[0] if len(units) else None, decorated)


def _parse(bare: pl.Series, mark: Mark) -> pl.Series:
    """Int64 if all the numbers are written as whole ones, else Float64."""
    grouping = [",", " ", "'"] if mark == "." else [".", " ", "'"]
    if bare.str.contains_any(grouping).any():
        is_valid = bare.str.contains(f"{_GRAMMAR[mark]}|{_INFINITY}")
        bare = pl.select(pl.when(is_valid).then(bare)).to_series().str.replace_many(grouping, [""] * len(grouping))
    if mark == ",":
        bare = bare.str.replace(",", ".", literal=True)
    floats = bare.cast(pl.Float64, strict=False)
    whole = bare.cast(pl.Int64, strict=False)
    return whole if whole.count() == floats.count() else floats


@dataclass(frozen=True)
class PlainNumbers:
    values: pl.Series
    mark: Mark | None  # whole numbers have none
    has_markers: bool = False


def plain_numbers(cells: pl.Series, *, may_be_codes: bool) -> PlainNumbers | None:
    """The commonest kind of column, in one pass: bare numbers whose first few prove their mark, and missing values."""
    proven = {proven_mark(cell) for cell in cells.head(PROVING_CELLS).to_list() if cell}
    mark = next((each for each in MARKS if each in proven), None)
    if mark == "," and cells.str.contains(".", literal=True).any():
        return None
    text = cells.str.replace(",", ".", literal=True) if mark == "," else cells
    values = text.cast(pl.Float64 if mark else pl.Int64, strict=False)
    if not values.count() or (may_be_codes and not mark and loses_digits(cells, values)):
        return None
    if values.count() == cells.count():
        return PlainNumbers(values, mark)
    others = cells.filter(values.is_null()).drop_nulls()
    if not others.str.contains(f"^$|{MISSING}").all():
        return None
    return PlainNumbers(values, mark, has_markers=bool((others != "").any()))


def proven_mark(cell: str) -> Mark | None:
    """The decimal mark of a bare number that cannot be read as one with a thousands mark."""
    decimal = _DECIMAL.fullmatch(cell)
    if not decimal or _GROUPED.fullmatch(cell):
        return None
    return "." if decimal[1] == "." else ","


def loses_digits(cells: pl.Series, values: pl.Series) -> bool:
    """Whether reading digits as numbers would lose something: a leading zero, or digits beyond 2⁵³."""
    if cells.str.contains(r"^0\d+$").any():
        return True
    is_large = (values > LARGEST_EXACT) | (values < -LARGEST_EXACT)
    return bool(is_large.any() and cells.str.contains(r"^[+-]?\d+$").all())
