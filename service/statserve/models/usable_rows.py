"""Which rows of a table can be fitted or scored, given their gaps, weights and exposures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.models.targets import require_rows
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.preprocessing.inputs import Cells
from statserve.preprocessing.schema import LARGEST
from statserve.preprocessing.specs import Missing
from statserve.tables.table import type_of
from statserve.tables.types.casting import as_floats
from statserve.values import Note, counted, listed, quoted

MOST_LEFT_OUT = 0.05  # the share of incomplete rows up to which `auto` leaves them out, as R would
LARGEST_FACTOR = LARGEST**0.5  # of a weight or an exposure, so that what it multiplies stays finite


class UsableRows(NamedTuple):
    rows: Ints
    notes: list[Note]


def complete_rows(
    cells: Cells, n: int, *, required: Sequence[str], features: Sequence[str], missing: Missing
) -> UsableRows:
    """Rows that lack a `required` column are left out. `missing` says what becomes of those that lack a feature."""
    has_required = _has_all(cells, required, n)
    is_complete = has_required & _has_all(cells, features, n)
    if missing == "auto":
        n_incomplete = has_required.sum() - is_complete.sum()
        missing = "drop" if n_incomplete <= MOST_LEFT_OUT * has_required.sum() else "impute"
    usable = has_required if missing == "impute" else is_complete
    if usable.all():
        return UsableRows(np.arange(n), [])
    needed = required if missing == "impute" else [*features, *required]
    incomplete = [name for name in dict.fromkeys(needed) if cells[name].has_nulls()]
    if missing == "refuse":
        row = cells[incomplete[0]].is_null().arg_true()[0]
        detail = f"Column {quoted(incomplete[0])}, row {row + 1:,}, has no value, and missing is set to refuse."
        raise InvalidInput("missing_value", f"{detail} Fill it in, or set missing to auto.")
    if not usable.any():
        remedy = "A feature with gaps can be excluded or imputed, but a row needs its target."
        raise InvalidInput("no_rows", f"Every row lacks a value in {listed(incomplete)}. {remedy}")
    message = f"Left out {counted(n - int(usable.sum()), 'row')} of {n:,} for missing values in {listed(incomplete)}."
    return UsableRows(np.flatnonzero(usable), [Note(code="dropped_rows", message=message)])


def weighted_rows(cells: pl.Series, usable: UsableRows) -> UsableRows:
    """The usable rows, less those of weight 0."""
    weights = _numbers(cells, "weights")
    rows = usable.rows
    is_sound = (weights[rows] >= 0) & (weights[rows] <= LARGEST_FACTOR)
    require_rows(cells.name, weights, rows, is_sound, "A weight must be a number, 0 or more.")
    has_weight = weights[rows] > 0
    if not has_weight.any():
        raise InvalidInput("no_rows", f"Every row has weight 0 in {quoted(cells.name)}. Some must have more.")
    message = f"Left out {counted(len(rows) - int(has_weight.sum()), 'row')} of weight 0."
    notes = [] if has_weight.all() else [Note(code="zero_weights", message=message)]
    return UsableRows(rows[has_weight], usable.notes + notes)


def check_exposures(cells: pl.Series, rows: Ints) -> None:
    exposure = _numbers(cells, "exposure")
    is_sound = (exposure[rows] > 0) & (exposure[rows] <= LARGEST_FACTOR)
    require_rows(cells.name, exposure, rows, is_sound, "An exposure must be above 0; a weight of 0 leaves a row out.")


def _has_all(cells: Cells, names: Sequence[str], n: int) -> Mask:
    has_all = np.ones(n, dtype=bool)
    for name in names:
        if cells[name].has_nulls():
            has_all &= cells[name].is_not_null().to_numpy()
    return has_all


def _numbers(cells: pl.Series, field: str) -> Floats:
    kind = type_of(cells.dtype)
    if kind not in ("number", "boolean"):
        raise InvalidInput("wrong_type", f"{field} needs a column of numbers, and {quoted(cells.name)} is a {kind}.")
    return as_floats(cells)
