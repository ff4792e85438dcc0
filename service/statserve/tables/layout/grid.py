"""From a grid of text, as a delimited file or a sheet gives it, to a Table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from statserve.errors import InvalidInput
from statserve.tables.layout.footer import labelled_total, sums_up, without_margins
from statserve.tables.layout.header import Head
from statserve.tables.table import ColumnType, ReadOptions, Table, distinct_names, match
from statserve.tables.types.inference import TypeInferrer
from statserve.tables.types.numbers import Mark
from statserve.values import Note, counted, listed

ROW_NAMES = "row_names"


@dataclass(frozen=True)
class Grid:
    """The cells below `head`, as text, or as numbers in columns that can mean nothing else.

    `ragged` has the refusal for each row of the wrong width, which stands unless the row is a footnote.
    """

    head: Head
    cells: pl.DataFrame
    usual_mark: Mark | None = "."
    semicolons: bool = False
    ragged: Mapping[int, str] = field(default_factory=dict)


def table_of(grid: Grid, options: ReadOptions, expected: Mapping[str, ColumnType] | None) -> Table:
    cells, end, margin_notes = without_margins(grid.cells, grid.ragged)
    if grid.ragged and min(grid.ragged) < end:
        raise InvalidInput("ragged_row", grid.ragged[min(grid.ragged)])
    if cells.is_empty():
        header = listed(filter(None, grid.head.names))
        raise InvalidInput("no_rows", f"The file has a header ({header}) and no rows. Send at least one row of data.")
    cells, identifiers, name_notes = _named(cells, grid.head.names, expected or {})
    notes = [*grid.head.notes, *margin_notes, *name_notes]
    names = dict.fromkeys(cells.columns)
    forced = options.types_among(names)
    if expected is not None:
        expected = {found: kind for name, kind in expected.items() if (found := match(name, names))}
    typist = TypeInferrer(options, expected, grid.usual_mark, grid.semicolons)
    if (total := labelled_total(cells)) is not None:
        if sums_up(cells[total : total + 1], replace(typist).columns(cells[:total], forced)):
            message = f"Left out {counted(cells.height - total, 'row')} of totals below the table."
            cells, notes = cells[:total], [*notes, Note(code="total_row", message=message)]
        else:
            message = f"Kept row {total + 1:,}, though it is labelled as a total: it is not the sum of those above."
            notes.append(Note(code="total_row_kept", message=message))
    frame = pl.DataFrame(typist.columns(cells, forced))
    return Table(frame, identifiers, typist.mixed_columns, notes + typist.notes, typist.units)


def _named(
    cells: pl.DataFrame, header: list[str], expected: Mapping[str, ColumnType]
) -> tuple[pl.DataFrame, list[str], list[Note]]:
    """Name the columns and drop the empty ones. An unnamed first column holds the names of the rows."""
    header = [name.removeprefix("'") if name.lstrip("'").startswith(tuple("=+-@")) else name for name in header]
    columns = list(zip(header, cells.get_columns(), strict=True))
    kept = [(name, values) for name, values in columns if not _empty(values) or (name and match(name, expected))]
    notes = []
    if len(kept) < len(columns):
        names = listed(name for name in header if name and name not in dict(kept))
        message = f"Left out {counted(len(columns) - len(kept), 'empty column')}{': ' if names else ''}{names}."
        notes.append(Note(code="empty_columns", message=message))
    if not kept:
        raise InvalidInput("no_rows", "Every cell below the header is empty. Send at least one row of data.")
    has_row_names = not kept[0][0]
    given = [name or (f"x{j + 1}" if j else ROW_NAMES) for j, (name, _) in enumerate(kept)]
    names_given, renamed = distinct_names(given)
    if unnamed := [name for name, (original, _) in zip(names_given[1:], kept[1:], strict=True) if not original]:
        notes.append(Note(code="unnamed_columns", message=f"Columns with no name are now {listed(unnamed)}."))
    frame = pl.DataFrame([values.alias(name) for name, (_, values) in zip(names_given, kept, strict=True)])
    return frame, names_given[: int(has_row_names)], notes + renamed


def _empty(values: pl.Series) -> bool:
    if values.dtype != pl.String or (values[0] or "").strip():
        return not values.count()
    return not values.str.contains(r"\S").any()
