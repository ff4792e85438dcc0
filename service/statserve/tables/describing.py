"""What a dataset says about each of its columns."""

import numpy as np
import polars as pl
from pydantic import Field

from statserve.runtime.threads import parallel
from statserve.tables.table import ColumnType, Table, type_of
from statserve.values import Value

LEVELS_SHOWN = 100


class Column(Value):
    name: str
    type: ColumnType
    missing: int
    identifier: bool = Field(False, description="It names the rows, so it is never a default feature.")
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
    def of(cells: pl.Series) -> Column:
        kind = type_of(cells.dtype)
        facts: dict[str, object] = {}
        if kind == "number":
            facts = _finite(mean=cells.mean(), sd=cells.std(), min=cells.min(), max=cells.max())
        elif kind == "date":
            if cells.count():
                facts = {"min": str(cells.min()).replace(" ", "T"), "max": str(cells.max()).replace(" ", "T")}
        else:
            levels = cells.drop_nulls().unique()
            facts = {"levels": levels.bottom_k(LEVELS_SHOWN).sort().to_list(), "n_levels": len(levels)}
            facts |= _finite(mean=cells.mean()) if kind == "boolean" else {}
        known = {"name": cells.name, "type": kind, "missing": cells.null_count(), "unit": table.units.get(cells.name)}
        return Column.model_validate(known | facts | {"identifier": cells.name in table.identifiers})

    return parallel(of, table.frame.get_columns(), table.frame.height > 10_000)


def described_table(frame: pl.DataFrame, columns: list[Column], mixed_columns: dict[str, str]) -> Table:
    """The table that `describe` gave these columns for."""
    identifiers = [column.name for column in columns if column.identifier]
    units = {column.name: column.unit for column in columns if column.unit}
    return Table(frame, identifiers, mixed_columns, units=units)


def _finite(**figures: object) -> dict[str, object]:
    return {name: value for name, value in figures.items() if isinstance(value, int | float) and np.isfinite(value)}
