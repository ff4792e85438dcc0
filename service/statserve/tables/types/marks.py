"""Whether a column's decimal mark is the point or the comma."""

from collections.abc import Set
from dataclasses import dataclass

import polars as pl

from statserve.errors import InvalidInput
from statserve.tables.table import first
from statserve.tables.types.numbers import Mark, Numbers
from statserve.values import quoted


@dataclass(frozen=True)
class Conventions:
    """What a file's format, and the reading of it so far, say about its numbers and dates."""

    usual_mark: Mark | None = "."  # what the format implies, if anything
    semicolons: bool = False  # as in the countries that write decimal commas, and the day first
    has_number_type: bool = False  # then a comma in its text is not assumed to mark thousands
    has_decimal_points: bool = False  # in columns that were read as numbers already
    with_markers: frozenset[str] = frozenset()  # those of them in which a marker such as NA was read as missing


def decimal_mark(numbers: Numbers, file_marks: Set[Mark], conventions: Conventions) -> Mark | None:
    """The column's own cells settle it; then the marks that the other columns prove; then the format."""
    if numbers.mark:
        return numbers.mark
    row = first(numbers.with_point != numbers.with_comma)
    if row is None:
        return "."
    if "." in numbers.bare[row]:
        if not conventions.semicolons and file_marks != {","}:
            return "."
        if conventions.usual_mark and file_marks == {","}:
            return None
    if len(file_marks) == 1:
        return next(iter(file_marks))
    return None if file_marks or conventions.has_number_type else conventions.usual_mark


def ambiguous_number(cells: pl.Series, numbers: Numbers) -> InvalidInput:
    row = first(numbers.with_point != numbers.with_comma) or 0
    return InvalidInput(
        "ambiguous_number",
        f"In column {quoted(cells.name)}, row {row + 1:,}, {quoted(cells[row])} could be {numbers.with_point[row]:g} or"
        f" {numbers.with_comma[row]:g}, and the file does not show which. Write it as a plain number, or pass the"
        " option decimal as '.' or ','.",
    )
