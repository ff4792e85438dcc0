"""What each column of text means. Every decision looks at the whole column, and the decimal mark at the whole file."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from statserve.errors import InvalidInput
from statserve.runtime.threads import parallel
from statserve.tables.table import ColumnType, ReadOptions, first
from statserve.tables.types.dates import read_dates
from statserve.tables.types.numbers import MISSING, SPREADSHEET_ERROR, Mark, Reading, is_code, plain_numbers, reading
from statserve.values import Note, counted, listed, quoted

QUOTED_NA = '"NA"'  # how the delimited reader hands on an NA that was in quotes
TRUTHS = {"t": True, "true": True, "f": False, "false": False}
LOOSE_TRUTHS = TRUTHS | dict.fromkeys(["yes", "y", "1", "1.0"], True) | dict.fromkeys(["no", "n", "0", "0.0"], False)

_NOTES = {
    "missing_markers": "Markers such as NA or ? were read as missing values in {}.",
    "formatted_numbers": "Currency signs, units and percent signs were dropped, and brackets read as minus, in {}.",
    "decimal_comma": "The comma was read as the decimal mark, and any point as a thousands mark, in {}.",
    "thousands_marks": "Commas were read as thousands marks in {}. If not, pass the option decimal.",
    "codes": "Digits with leading zeros, or too many for a number, were kept as text in {}. `types` can change that.",
    "dmy": "Day or month could come first in {}; the day was taken. If not, pass date_order=mdy.",
    "mdy": "Day or month could come first in {}; the month was taken. If not, pass date_order=dmy.",
}


def clean_text(cells: pl.Series) -> pl.Series:
    """Trimmed and composed, with empty cells null."""
    if not cells.str.contains(r"^$|^\s|[\s\x00]$|[^\x00-\u02ff]").any():
        return cells
    return cells.str.strip_chars().str.strip_chars_end("\0").str.normalize("NFC").replace("", None)


class _Column(NamedTuple):
    """Cells that are cleaned, or already typed; those that are not missing; and the decimal mark that they prove."""

    cells: pl.Series
    present: pl.Series
    numbers: Reading | None
    mark: Mark | None


@dataclass
class TypeInferrer:
    """Types the text columns of one file, and keeps the notes on them.

    `expected` has a model's training types, and `usual_mark` the decimal mark that the file's format implies. A
    `strict` format has numbers of its own, so in its text a comma is not assumed to mark thousands.
    """

    options: ReadOptions
    expected: Mapping[str, ColumnType] | None
    usual_mark: Mark | None
    semicolons: bool = False
    strict: bool = False
    mixed_columns: dict[str, str] = field(default_factory=dict, init=False)
    units: dict[str, str] = field(default_factory=dict, init=False)
    _remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list), init=False)
    _notes: list[Note] = field(default_factory=list, init=False)

    @property
    def notes(self) -> list[Note]:
        remarks = [
            Note(code="date_order" if code in ("dmy", "mdy") else code, message=text.format(listed(sorted(names))))
            for code, text in _NOTES.items()
            if (names := self._remarks.get(code))
        ]
        return remarks + sorted(self._notes, key=lambda note: note.message)

    def columns(self, frame: pl.DataFrame, forced: Mapping[str, ColumnType]) -> list[pl.Series]:
        """Columns that are not text already have their type."""
        wanted = {**(self.expected or {}), **forced}
        large = frame.height > 2000
        columns = parallel(lambda cells: self._first_look(cells, wanted.get(cells.name)), frame.get_columns(), large)
        marks = {column.mark for column in columns if column.mark}

        def typed(column: _Column) -> pl.Series:
            if column.cells.dtype != pl.String:
                return column.cells
            name = column.cells.name
            return self._column(column, marks, wanted.get(name), name in forced).alias(name)

        return parallel(typed, columns, large)

    def _first_look(self, raw: pl.Series, wanted: ColumnType | None) -> _Column:
        if raw.dtype != pl.String:
            return _Column(raw, raw, None, ".")
        plain = plain_numbers(raw) if wanted in (None, "number") else None
        if plain and plain.mark in (None, self.options.decimal or plain.mark):
            self._remarks["decimal_comma"] += [raw.name] * (plain.mark == ",")
            self._remarks["missing_markers"] += [raw.name] * plain.has_markers
            return _Column(plain.values, plain.values, None, plain.mark)
        cells = clean_text(raw)
        present = cells.set(cells.str.contains(MISSING), None)
        digits = present.str.contains(r"\d|\p{Sc}|(?i)^[+-]?inf").sum()
        found = reading(present) if wanted == "number" or 3 * digits > 2 * present.count() else None
        return _Column(cells, present, found, found.mark if found and found.share > 2 / 3 else None)

    def _column(self, column: _Column, marks: set[Mark], wanted: ColumnType | None, forced: bool) -> pl.Series:
        cells, present, found, _ = column
        name = cells.name
        if wanted == "category":
            # A model knows whether NA is one of its levels.
            return self._category(cells, keep_na=not forced)
        values = self._number(present, found, marks, wanted, forced) if found and wanted in (None, "number") else None
        if values is None and wanted in (None, "boolean"):
            values = _booleans(present, LOOSE_TRUTHS if wanted else TRUTHS)
        if values is None and wanted in (None, "date"):
            values = self._dates(present, marks, needed=wanted is not None and not forced)
        if values is None:
            if forced:
                detail = f"Not every value in column {quoted(name)} is a {wanted}, as `types` asks."
                raise InvalidInput("wrong_type", detail)
            return self._category(cells, keep_na=False)
        if present.count() < cells.count():
            self._remarks["missing_markers"].append(name)
        return values

    def _number(
        self, cells: pl.Series, found: Reading, marks: set[Mark], wanted: ColumnType | None, forced: bool
    ) -> pl.Series | None:
        name = cells.name
        if found.share <= 2 / 3 and not wanted:
            return None
        mark = self._mark(cells, found, marks)
        values = found.values(mark)
        if not wanted and is_code(cells, values):
            self._remarks["codes"].append(name)
            return None
        if (row := first(values.is_null() & cells.is_not_null())) is not None:
            where = f"{quoted(cells[row])} in row {row + 1:,}"
            if not forced:
                self.mixed_columns[name] = (
                    f"Column {quoted(name)} holds numbers, but also {where}. Correct it, or upload with"
                    f" types={name}:number to make such cells missing, or types={name}:category."
                )
                self._notes.append(Note(code="words_among_numbers", message=self.mixed_columns[name]))
                return None
            lost = counted(cells.count() - values.count(), "cell")
            self._notes.append(Note(code="not_numbers", message=f"In {quoted(name)}, {lost} became missing: {where}."))
        if found.units:
            self.units[name] = found.units[0]
        if found.decorated:
            self._remarks["formatted_numbers"].append(name)
        if found.bare.str.contains("[,.]" if mark == "," else ",").any():
            self._remarks["decimal_comma" if mark == "," else "thousands_marks"].append(name)
        return values

    def _mark(self, cells: pl.Series, found: Reading, marks: set[Mark]) -> Mark:
        """The option settles it; then the column's own cells; then the other columns; then the format."""
        if mark := self.options.decimal or found.mark:
            return mark
        row = first(found.point != found.comma)
        if row is None:
            return "."
        points = "." in found.bare[row]
        if points and not self.semicolons and marks != {","}:
            return "."
        if len(marks) == 1 and not (points and self.usual_mark and marks == {","}):
            return next(iter(marks))
        usual = self.usual_mark and not marks and not self.strict
        if usual or (self.expected is not None and cells.name not in self.expected):
            return "."
        raise InvalidInput(
            "ambiguous_number",
            f"In column {quoted(cells.name)}, row {row + 1:,}, {quoted(cells[row])} could be {found.point[row]:g} or"
            f" {found.comma[row]:g}, and the file does not show which. Write it as a plain number, or pass the option"
            " decimal as '.' or ','.",
        )

    def _dates(self, cells: pl.Series, marks: set[Mark], needed: bool) -> pl.Series | None:
        dates = read_dates(cells, self.options.date_order, "dmy" if self.semicolons or marks == {","} else "mdy")
        if dates and dates.guessed:
            if needed:
                detail = f"Day or month could come first in column {quoted(cells.name)}. Pass date_order=dmy or mdy."
                raise InvalidInput("ambiguous_date", detail)
            self._remarks[dates.guessed].append(cells.name)
        return dates.values if dates else None

    def _category(self, cells: pl.Series, keep_na: bool) -> pl.Series:
        missing = cells.str.contains(f"^{SPREADSHEET_ERROR}$")
        if not keep_na and (cells == "NA").any() and not _two_letter_codes(cells):
            missing |= cells == "NA"
        if missing.any():
            self._remarks["missing_markers"].append(cells.name)
        # An apostrophe before a formula is what keeps it text in a spreadsheet.
        return cells.set(missing, None).replace(QUOTED_NA, "NA").str.replace(r"^'('*[=+\-@])", "${1}")


def _booleans(cells: pl.Series, truths: Mapping[str, bool]) -> pl.Series | None:
    head = cells.drop_nulls().head(1).to_list()
    if head and head[0].lower() not in truths:
        return None
    values = cells.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Boolean)
    return values if values.count() == cells.count() and (head or truths is LOOSE_TRUTHS) else None


def _two_letter_codes(cells: pl.Series) -> bool:
    others = cells.filter(cells != "NA").unique()
    return bool(len(others) and 2 * others.str.contains("^[A-Z]{2}$").sum() >= len(others))
