"""From a grid of cells, as a delimited file or a sheet gives it, to a Table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from statserve.errors import InvalidInput
from statserve.tables.identifiers import says_identifier
from statserve.tables.layout.footer import data_rows
from statserve.tables.layout.subheaders import Header
from statserve.tables.layout.totals import ends_in_sums, labelled_total, sums_up
from statserve.tables.table import ColumnType, Expected, ReadOptions, Table, distinct_names, match, types_by_column
from statserve.tables.types.inference import infer_types
from statserve.tables.types.marks import Conventions
from statserve.tables.types.text import name_without_guard
from statserve.values import Note, counted, listed

ROW_NAMES = "row_names"


@dataclass(frozen=True)
class Grid:
    """The cells below `header`, as text, or as numbers in columns that can mean nothing else.

    `ragged` has the refusal for each row of the wrong width, which stands unless the row is a comment or a footnote.
    `with_markers` are the positions of the columns of numbers in which a marker such as NA was read as missing.
    """

    header: Header
    cells: pl.DataFrame
    conventions: Conventions = field(default_factory=Conventions)
    ragged: Mapping[int, str] = field(default_factory=dict)
    with_markers: frozenset[int] = frozenset()


def columns_needed_as_text(names: list[str], options: ReadOptions, expected: Mapping[str, ColumnType]) -> set[int]:
    """The positions of the columns that a reader must hand on as they were written, even if they look like numbers."""
    asked = [*options.typed_names, *(name for name, kind in expected.items() if kind != "number")]
    folded = {name.casefold() for name in asked}
    return {j for j, name in enumerate(names) if name.casefold() in folded or says_identifier(name)}


def table_of(grid: Grid, options: ReadOptions, expected: Expected) -> Table:
    cells, row_notes = data_rows(grid.cells, grid.ragged)
    if cells.is_empty():
        header = listed(filter(None, grid.header.names))
        raise InvalidInput("no_rows", f"The file has a header ({header}) and no rows. Send at least one row of data.")
    written = [name_without_guard(name) for name in grid.header.names]
    kept, empty_notes = _columns_to_keep(cells, written, expected or {})
    names, name_notes = _names([written[j] for j in kept])
    columns = cells.get_columns()
    cells = pl.DataFrame([columns[j].alias(name) for j, name in zip(kept, names, strict=True)])
    with_markers = frozenset(name for j, name in zip(kept, names, strict=True) if j in grid.with_markers)
    conventions = replace(grid.conventions, with_markers=with_markers)
    inputs = None if expected is None else types_by_column(expected, dict.fromkeys(names))
    table = _typed_without_totals(cells, conventions, options, inputs)
    notes = [*grid.header.notes, *row_notes, *empty_notes, *name_notes, *table.notes]
    return replace(table, identifiers=[] if written[kept[0]] else names[:1], notes=notes)


def _typed_without_totals(
    cells: pl.DataFrame, conventions: Conventions, options: ReadOptions, inputs: Expected
) -> Table:
    forced = options.types_among(cells.columns)

    def typed(rows: pl.DataFrame, *notes: Note) -> Table:
        table = infer_types(rows, conventions, options, inputs, forced)
        return replace(table, notes=[*notes, *table.notes])

    total = labelled_total(cells)
    if total is None:
        table = typed(cells)
        if not ends_in_sums(cells.row(-1), table.frame.get_columns()):
            return table
        message = f"Left out row {cells.height:,} as a row of totals: its numbers are the sums of those above."
        return typed(cells[:-1], Note(code="total_row", message=message))
    message = f"Left out {counted(cells.height - total, 'row')} of totals below the table."
    table = typed(cells[:total], Note(code="total_row", message=message))
    if sums_up(cells.row(total), table.frame.get_columns()):
        return table
    message = f"Kept row {total + 1:,}, though it is labelled as a total: it is not the sum of those above."
    return typed(cells, Note(code="total_row_kept", message=message))


def _columns_to_keep(
    cells: pl.DataFrame, names: list[str], expected: Mapping[str, ColumnType]
) -> tuple[list[int], list[Note]]:
    """The positions of the columns that have a value, or that a model needs."""
    columns = zip(names, cells.get_columns(), strict=True)
    is_kept = [not _is_empty(values) or bool(name and match(name, expected)) for name, values in columns]
    kept = [j for j, keep in enumerate(is_kept) if keep]
    if not kept:
        raise InvalidInput("no_rows", "Every cell below the header is empty. Send at least one row of data.")
    if all(is_kept):
        return kept, []
    dropped = listed(name for name, keep in zip(names, is_kept, strict=True) if name and not keep)
    message = f"Left out {counted(len(names) - len(kept), 'empty column')}{': ' if dropped else ''}{dropped}."
    return kept, [Note(code="empty_columns", message=message)]


def _names(written: list[str]) -> tuple[list[str], list[Note]]:
    """A name for each column. An unnamed first column holds the names of the rows."""
    names, notes = distinct_names(name or (f"x{j + 1}" if j else ROW_NAMES) for j, name in enumerate(written))
    if invented := [name for name, original in zip(names[1:], written[1:], strict=True) if not original]:
        notes.insert(0, Note(code="unnamed_columns", message=f"Columns with no name are now {listed(invented)}."))
    return names, notes


def _is_empty(values: pl.Series) -> bool:
    if values.dtype != pl.String or (values[0] or "").strip():
        return not values.count()
    return not values.str.contains(r"\S").any()
