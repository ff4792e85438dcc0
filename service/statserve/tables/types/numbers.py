"""Numbers as people write them: with decimal commas, thousands marks, currencies, units and brackets."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from statserve.numerics.arrays import lazy

Mark = Literal[".", ","]
MARKS: tuple[Mark, Mark] = (".", ",")

SPREADSHEET_ERROR = r"#(?:N/A|N/D|NV|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|WERT!)"
MISSING = rf'(?i)^(?:"?NA"?|n/a|n\.a\.|<NA>|[+-]?NaN|null|none|\\N|\?|\.+|[-–—]+|\*+|#+|{SPREADSHEET_ERROR})$'

_CURRENCY = r"(?:[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN)"
_UNIT = rf"{_CURRENCY}|%|°[CF]?| [\pL][\pL/²³]{{0,7}}$"
_GRAMMAR = {
    ".": r"^[+-]?(?:\d*|[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?: \d{3})+|(?:'\d{3})+))(?:\.\d*)?(?:[eE][+-]?\d+)?$",
    ",": r"^[+-]?(?:\d*|[1-9]\d{0,2}(?:(?:\.\d{3})+|(?: \d{3})+|(?:'\d{3})+))(?:,\d*)?(?:[eE][+-]?\d+)?$",
}
_DECIMAL = re.compile(r"-?[0-9]+([.,])[0-9]+(?:[eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_INFINITY = r"(?i)^[+-]?inf(?:inity)?$"


@dataclass(frozen=True)
class Reading:
    """A column of text, read with each decimal mark. A cell that is no number with that mark is null."""

    bare: pl.Series  # the cells without units, and with their signs in front
    units: list[str]
    decorated: bool

    @lazy
    def point(self) -> pl.Series:
        return _parse(self.bare, ".")

    @lazy
    def comma(self) -> pl.Series:
        return _parse(self.bare, ",")

    def values(self, mark: Mark) -> pl.Series:
        return self.point if mark == "." else self.comma

    @lazy
    def mark(self) -> Mark | None:
        """The decimal mark that reads more of the cells, if either does."""
        lead = self.point.count() - self.comma.count()
        return None if not lead else "." if lead > 0 else ","

    @lazy
    def share(self) -> float:
        """The share of the cells that are numbers."""
        return max(self.point.count(), self.comma.count()) / max(self.bare.count(), 1)


def reading(cells: pl.Series) -> Reading:
    """Of trimmed cells, the missing ones null."""
    if not cells.str.contains(r"[^0-9.,eE+-]|-$").any():
        return Reading(cells, [], decorated=False)
    cells = cells.str.normalize("NFKC").str.replace_many(["−", "–", "’", "\t"], ["-", "-", "'", " "])
    bare = cells.str.replace(_UNIT, "").str.replace_all(r"^\s+|\s+$|^([(+-]+)\s+|\s+(\))$", "${1}${2}")
    bare = bare.str.replace(r"^-$", "0").str.replace(r"^\((.+)\)$|^([^-].*?)\s*-$", "-${1}${2}")
    numeric = bare.str.contains(rf"^[+-]?[\d.,' ]+(?:[eE][+-]?\d+)?$|{_INFINITY}")
    units = cells.filter(numeric).str.extract(f"({_UNIT})").str.strip_chars().drop_nulls()
    kinds = units.unique().sort().to_list()
    # Two units cannot share a column, and a word after only some of the numbers is a remark, not a unit.
    if len(kinds) > 1 or (kinds and kinds[0].isalpha() and not kinds[0].isupper() and len(units) < numeric.sum()):
        return Reading(cells, [], decorated=False)
    return Reading(bare.zip_with(numeric.fill_null(True), cells), kinds, bool((bare != cells).filter(numeric).any()))


def _parse(bare: pl.Series, mark: Mark) -> pl.Series:
    """Int64 if all the numbers are written as whole ones, else Float64."""
    grouping = [",", " ", "'"] if mark == "." else [".", " ", "'"]
    if bare.str.contains_any(grouping).any():
        valid = bare.str.contains(f"{_GRAMMAR[mark]}|{_INFINITY}")
        bare = pl.select(pl.when(valid).then(bare)).to_series().str.replace_many(grouping, [""] * len(grouping))
    if mark == ",":
        bare = bare.str.replace(",", ".", literal=True)
    floats, whole = bare.cast(pl.Float64, strict=False), bare.cast(pl.Int64, strict=False)
    return whole if whole.count() == floats.count() else floats


class Plain(NamedTuple):
    values: pl.Series
    mark: Mark | None  # whole numbers have none
    has_markers: bool


def plain_numbers(cells: pl.Series) -> Plain | None:
    """The commonest kind of column, in one pass: bare numbers whose first few prove their mark, and missing values."""
    marks = {proven_mark(cell) for cell in cells.head(20).to_list() if cell}
    mark = next((each for each in MARKS if each in marks), None)
    if mark == "," and cells.str.contains(".", literal=True).any():
        return None
    text = cells.str.replace(",", ".", literal=True) if mark == "," else cells
    values = text.cast(pl.Float64 if mark else pl.Int64, strict=False)
    if not values.count() or (not mark and is_code(cells, values)):
        return None
    if values.count() == cells.count():
        return Plain(values, mark, False)
    others = cells.filter(values.is_null()).drop_nulls()
    return Plain(values, mark, bool((others != "").any())) if others.str.contains(f"^$|{MISSING}").all() else None


def proven_mark(cell: str) -> Mark | None:
    """The decimal mark of a bare number that cannot be read as one with a thousands mark."""
    found = _DECIMAL.fullmatch(cell)
    return next(mark for mark in MARKS if mark == found[1]) if found and not _GROUPED.fullmatch(cell) else None


def is_code(cells: pl.Series, values: pl.Series) -> bool:
    """Whether reading digits as numbers would lose something: a leading zero, or digits beyond 2⁵³."""
    if cells.str.contains(r"^0\d+$").any():
        return True
    large = (values > 2**53) | (values < -(2**53))
    return bool(large.any() and cells.str.contains(r"^[+-]?\d+$").all())
