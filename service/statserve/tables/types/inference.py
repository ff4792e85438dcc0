"""What each column of text means. Every decision looks at the whole column, and the decimal mark at the whole file."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass

import polars as pl

from statserve.errors import InvalidInput
from statserve.runtime.threads import parallel
from statserve.tables.identifiers import says_identifier
from statserve.tables.table import ColumnType, Expected, ReadOptions, Table, first
from statserve.tables.types.dates import LAST_YEAR, read_dates
from statserve.tables.types.marks import Conventions, ambiguous_number, decimal_mark
from statserve.tables.types.numbers import (
    MISSING,
    NUMERIC_SHARE,
    Mark,
    Numbers,
    loses_digits,
    parse_numbers,
    plain_numbers,
)
from statserve.tables.types.text import LOOSE_TRUTHS, TRUTHS, are_booleans, as_booleans, as_levels, clean_text
from statserve.values import Note, counted, listed, quoted

PARALLEL_ROWS = 2000

# One note names all the columns that it is about.
_REMARKS = {
    "missing_markers": "Markers such as NA or ? were read as missing values in {}.",
    "formatted_numbers": "Currency signs, units and percent signs were dropped, and brackets read as minus, in {}.",
    "decimal_comma": "The comma was read as the decimal mark, and any point as a thousands mark, in {}.",
    "thousands_marks": "Commas were read as thousands marks in {}. If not, set `decimal`.",
    "codes": "Digits that a number would not keep, as in 007, were kept as text in {}. `types` can change that.",
    "mixed_units": "Numbers that do not all have the same unit were kept as text in {}.",
    "dmy": "Day or month could come first in {}; the day was taken. If that is wrong, set `date_order` to `mdy`.",
    "mdy": "Day or month could come first in {}; the month was taken. If that is wrong, set `date_order` to `dmy`.",
    "century": f"Years of two digits were read as {LAST_YEAR - 99} to {LAST_YEAR} in {{}}. If not, write all four.",
    "utc": "Times with an offset were converted to UTC in {}.",
}


def infer_types(
    cells: pl.DataFrame,
    conventions: Conventions,
    options: ReadOptions,
    inputs: Expected,
    forced: Mapping[str, ColumnType],
) -> Table:
    """Type the columns of text. `inputs` has a model's training types, and `forced` those that the user asks for."""
    return _TypeInferrer(cells, conventions, options, inputs, forced).table()


@dataclass(frozen=True)
class _Column:
    """A column after a first look, which needs none of the others. If `cells` are not text, that has typed them."""

    cells: pl.Series
    present: pl.Series  # the same, with markers of missing values null
    numbers: Numbers | None = None
    mark: Mark | None = None  # the decimal mark that it proves


class _TypeInferrer:
    def __init__(
        self,
        cells: pl.DataFrame,
        conventions: Conventions,
        options: ReadOptions,
        inputs: Expected,
        forced: Mapping[str, ColumnType],
    ) -> None:
        self._cells = cells
        self._conventions = conventions
        self._options = options
        self._inputs = inputs
        self._forced = forced
        self._wanted: dict[str, ColumnType] = {**(inputs or {}), **self._forced}
        self._mixed_columns: dict[str, str] = {}
        self._units: dict[str, str] = {}
        self._remarks: dict[str, set[str]] = defaultdict(set, missing_markers=set(conventions.with_markers))
        self._notes: list[Note] = []

    def table(self) -> Table:
        is_long = self._cells.height > PARALLEL_ROWS
        columns = parallel(self._first_look, self._cells.get_columns(), worthwhile=is_long)
        marks = {column.mark for column in columns if column.mark}
        if self._conventions.has_decimal_points:
            marks.add(".")
        typed = parallel(
            lambda column: self._typed(column, marks).alias(column.cells.name), columns, worthwhile=is_long
        )
        remarks = [
            Note(code="date_order" if code in ("dmy", "mdy") else code, message=text.format(listed(sorted(names))))
            for code, text in _REMARKS.items()
            if (names := self._remarks.get(code))
        ]
        notes = remarks + sorted(self._notes, key=lambda note: note.message)
        return Table(pl.DataFrame(typed), (), self._mixed_columns, notes, self._units)

    def _remark(self, code: str, name: str, *, when: object = True) -> None:
        if when:
            self._remarks[code].add(name)

    def _first_look(self, raw: pl.Series) -> _Column:
        if raw.dtype != pl.String:
            return _Column(raw, raw)
        wanted = self._wanted.get(raw.name)
        may_be_number = wanted in (None, "number") and not self._is_decimal_code(raw)
        plain = plain_numbers(raw, may_be_codes=wanted is None) if may_be_number else None
        if plain and plain.mark in (None, self._options.decimal or plain.mark):
            self._remark("decimal_comma", raw.name, when=plain.mark == ",")
            self._remark("missing_markers", raw.name, when=plain.has_markers)
            return _Column(plain.values, plain.values, mark=plain.mark)
        cells = clean_text(raw)
        is_marker = cells.str.contains(MISSING)
        present = cells.set(is_marker, None) if is_marker.any() else cells
        if wanted != "number" and not _may_be_numbers(present):
            return _Column(cells, present)
        numbers = parse_numbers(present)
        return _Column(cells, present, numbers, numbers.mark if numbers.are_most else None)

    def _is_decimal_code(self, cells: pl.Series) -> bool:
        """Under a name such as `id`, 1.10 is not 1.1."""
        may_be_code = cells.name not in self._wanted and says_identifier(cells.name)
        return may_be_code and bool(cells.str.contains(r"^\d+\.\d*[1-9]0+$").any())

    def _typed(self, column: _Column, marks: Set[Mark]) -> pl.Series:
        if column.cells.dtype != pl.String:
            return column.cells
        name = column.cells.name
        wanted = self._wanted.get(name)
        values = None if wanted == "category" else self._values(column, wanted, marks)
        if values is None:
            if wanted != "category" and name in self._forced:
                detail = f"Not every value in column {quoted(name)} is a {wanted}, as `types` asks."
                raise InvalidInput("wrong_type", detail)
            # A model knows whether NA is one of its levels.
            values = as_levels(column.cells, keep_na=wanted == "category" and name not in self._forced)
        self._remark("missing_markers", name, when=values.count() < column.cells.count() and _has_markers(column))
        return values

    def _values(self, column: _Column, wanted: ColumnType | None, marks: Set[Mark]) -> pl.Series | None:
        """The column as numbers, booleans or dates, if it is any of them."""
        cells = column.present
        if wanted == "boolean":
            values = as_booleans(cells, LOOSE_TRUTHS)
            return values if values.count() == cells.count() else None
        if wanted == "date":
            return self._dates(cells, marks)
        if column.numbers and (wanted or column.numbers.are_most):
            return self._numbers(cells, column.numbers, marks)
        if are_booleans(cells):
            return as_booleans(cells, TRUTHS)
        self._remark("mixed_units", cells.name, when=column.numbers and column.numbers.clashing_units)
        return self._dates(cells, marks)

    def _numbers(self, cells: pl.Series, numbers: Numbers, marks: Set[Mark]) -> pl.Series | None:
        name = cells.name
        mark = self._options.decimal or decimal_mark(numbers, marks, self._conventions)
        is_ignored_by_model = self._inputs is not None and name not in self._inputs
        if mark is None and not is_ignored_by_model:
            raise ambiguous_number(cells, numbers)
        values = numbers.values(mark or ".")
        if name not in self._wanted and (loses_digits(cells, values) or self._is_decimal_code(cells)):
            self._remark("codes", name)
            return None
        if (row := first(values.is_null() & cells.is_not_null())) is not None:
            where = f"{quoted(cells[row])} in row {row + 1:,}"
            if name not in self._forced:
                self._keep_as_mixed(name, where)
                return None
            lost = counted(cells.count() - values.count(), "cell")
            self._notes.append(Note(code="not_numbers", message=f"In {quoted(name)}, {lost} became missing: {where}."))
        if numbers.unit:
            self._units[name] = numbers.unit
        self._remark("formatted_numbers", name, when=numbers.decorated)
        if mark == ",":
            self._remark("decimal_comma", name, when=numbers.bare.str.contains("[,.]").any())
        else:
            self._remark("thousands_marks", name, when=numbers.bare.str.contains(",").any())
        return values

    def _keep_as_mixed(self, name: str, where: str) -> None:
        self._mixed_columns[name] = (
            f"Column {quoted(name)} holds numbers, but also {where}. Correct it, or upload it again with"
            f" {name}:number in `types`, to make such cells missing, or with {name}:category."
        )
        self._notes.append(Note(code="words_among_numbers", message=self._mixed_columns[name]))

    def _dates(self, cells: pl.Series, marks: Set[Mark]) -> pl.Series | None:
        name = cells.name
        is_european = self._conventions.semicolons or marks == {","}
        dates = read_dates(cells, self._options.date_order, "dmy" if is_european else "mdy")
        if dates is None:
            return None
        if dates.guessed_order:
            if name in self._wanted and name not in self._forced:
                detail = f"Day or month could come first in column {quoted(name)}. Set `date_order` to `dmy` or `mdy`."
                raise InvalidInput("ambiguous_date", detail)
            self._remark(dates.guessed_order, name)
        self._remark("century", name, when=dates.guessed_century)
        self._remark("utc", name, when=dates.moved_to_utc)
        return dates.values


def _may_be_numbers(cells: pl.Series) -> bool:
    """Parsing is slow, so it is spared a column with few digits, or with a few labels such as `level 3`."""
    if len(cells) > PARALLEL_ROWS and 2 * cells.head(PARALLEL_ROWS).n_unique() <= PARALLEL_ROWS:
        labels = parse_numbers(cells.unique())
        if not (labels.with_point.count() or labels.with_comma.count() or labels.clashing_units):
            return False
    return bool(cells.str.contains(r"^\D{0,6}\d|\p{Sc}|(?i)^[+-]?inf").sum() > NUMERIC_SHARE * cells.count())


def _has_markers(column: _Column) -> bool:
    return column.present.count() < column.cells.count()
