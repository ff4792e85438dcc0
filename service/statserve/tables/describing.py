"""What a dataset says about each of its columns."""

from datetime import date
from math import isfinite

import polars as pl
from pydantic import Field

from statserve.runtime.threads import parallel
from statserve.tables.table import ColumnType, Table, type_of
from statserve.values import Value

LEVELS_SHOWN = 100
PARALLEL_ROWS = 10_000


class Column(Value):
    name: str
    type: ColumnType
    missing: int
    identifier: bool = Field(default=False, description="It names the rows, so it is never a default feature.")
    unit: str | None = Field(
        None, exclude_if=lambda unit: unit is None, description="The currency or unit that stood beside its numbers."
    )
    mean: float | None = None
    sd: float | None = Field(None, description="With divisor n − 1.")
    min: float | str | None = None
    max: float | str | None = None
    levels: list[str] | list[bool] | None = Field(None, description=f"The first {LEVELS_SHOWN}, sorted.")
    n_levels: int | None = None


def describe(table: Table) -> list[Column]:
    is_long = table.frame.height > PARALLEL_ROWS
    return parallel(lambda cells: _column(cells, table), table.frame.get_columns(), worthwhile=is_long)


def described_table(frame: pl.DataFrame, columns: list[Column], mixed_columns: dict[str, str]) -> Table:
    """The table that `describe` gave these columns for."""
    identifiers = [column.name for column in columns if column.identifier]
    units = {column.name: column.unit for column in columns if column.unit}
    return Table(frame, identifiers, mixed_columns, units=units)


def _column(cells: pl.Series, table: Table) -> Column:
    kind = type_of(cells.dtype)
    levels = cells.drop_nulls().unique() if kind in ("category", "boolean") else None
    return Column(
        name=cells.name,
        type=kind,
        missing=cells.null_count(),
        identifier=cells.name in table.identifiers,
        unit=table.units.get(cells.name),
        mean=_finite(cells.mean()) if kind in ("number", "boolean") else None,
        sd=_finite(cells.std()) if kind == "number" else None,
        min=_extreme(cells.min()) if levels is None else None,
        max=_extreme(cells.max()) if levels is None else None,
        levels=None if levels is None else levels.bottom_k(LEVELS_SHOWN).sort().to_list(),
        n_levels=None if levels is None else len(levels),
    )


def _finite(figure: object) -> float | None:
    return figure if isinstance(figure, int | float) and isfinite(figure) else None


def _extreme(value: object) -> float | str | None:
    return value.isoformat() if isinstance(value, date) else _finite(value)
