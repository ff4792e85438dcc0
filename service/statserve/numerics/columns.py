"""Building design matrices."""

from collections.abc import Sequence
from math import isnan
from typing import Annotated, NamedTuple

import numpy as np
from numba import types

from statserve.numerics.arrays import Floats, Matrix, OutMatrix, Vector, kernel, numba_type, tight
from statserve.runtime.threads import blocks, parallel

BLOCK_VALUES = 2**20
TRANSPOSED_VALUES = 2**18
FEWEST_TRANSPOSED_ROWS = 1024
COLUMNS_AT_ONCE = 8  # which fill a line of the cache

_Columns = Annotated[tuple[Floats, ...], types.UniTuple(numba_type(Vector), COLUMNS_AT_ONCE)]


def side_by_side(columns: Sequence[Floats], out: Floats) -> None:
    """`np.column_stack` into `out`, in blocks that fit the cache."""
    padded = [*columns, *[columns[-1]] * COLUMNS_AT_ONCE]

    def fill(block: slice) -> None:
        rows = out[block]
        for first in range(0, len(columns), COLUMNS_AT_ONCE):
            _interleave(tuple(padded[first : first + COLUMNS_AT_ONCE]), block.start, first, rows)

    parallel(fill, blocks(len(out), max(TRANSPOSED_VALUES // len(columns), FEWEST_TRANSPOSED_ROWS)))


def any_gaps(values: Floats) -> bool:
    if values.size <= BLOCK_VALUES or len(values) == 1:
        return isnan(np.vdot(values, values))
    return any(parallel(lambda rows: any_gaps(values[rows]), blocks(len(values), BLOCK_VALUES // values.shape[1])))


class ColumnSummary(NamedTuple):
    """Of each column's values that are not NaN; 0 where there are none."""

    low: Floats
    high: Floats
    mean: Floats
    gaps: Floats  # how many are NaN
    has_gaps: bool


def summarize_columns(values: Floats, weights: Floats | None) -> ColumnSummary:
    values = np.ascontiguousarray(values)
    row_weights = np.ones(len(values)) if weights is None else weights
    pieces = blocks(len(values), BLOCK_VALUES // values.shape[1])
    parts = np.array(parallel(lambda rows: _summarize(values[rows], row_weights[rows]), pieces))
    with np.errstate(over="ignore", invalid="ignore"):  # values out of range are refused by their summary
        total, weight, gaps = parts[:, 2:].sum(axis=0)
        mean = np.divide(total, weight, out=np.zeros_like(total), where=weight > 0)
    known = weight > 0
    low = np.where(known, parts[:, 0].min(axis=0), 0)
    high = np.where(known, parts[:, 1].max(axis=0), 0)
    return ColumnSummary(low, high, mean.clip(low, high), gaps, bool(gaps.any()))


def powers(values: Floats, recipes: Floats) -> Floats:
    """Each row (j, power, centre, fill) of `recipes` makes the column (values[:, j] − centre)^power, NaN being fill."""
    out = np.empty((len(values), len(recipes)))
    if out.size < BLOCK_VALUES:
        _powers(values, recipes, out)
    else:
        parallel(lambda rows: _powers(values[rows], recipes, out[rows]), blocks(len(out), BLOCK_VALUES // len(recipes)))
    return out


@tight
def _interleave(columns: _Columns, start: int, first: int, out: OutMatrix) -> None:
    """Copy the columns, from row `start` on, to those of `out` from the `first` on, as far as it has any."""
    for i in range(len(out)):
        row = out[i, first:]
        for j in range(COLUMNS_AT_ONCE):
            if j < len(row):
                row[j] = columns[j][np.uint64(start + i)]


@kernel
def _summarize(values: Matrix, weights: Vector) -> Floats:
    """Each column's least and greatest value, weighted sum, total weight and number of gaps."""
    summary = np.zeros((5, values.shape[1]))
    low = summary[0]
    high = summary[1]
    total = summary[2]
    weight = summary[3]
    gaps = summary[4]
    for j in range(len(low)):
        low[j] = np.inf
        high[j] = -np.inf
    for i in range(len(values)):
        row_weight = weights[i]
        for j in range(len(low)):
            value = values[i, j]
            known = value == value
            low[j] = min(low[j], value)  # which passes over a NaN
            high[j] = max(high[j], value)
            total[j] += value * row_weight if known else 0.0
            weight[j] += row_weight if known else 0.0
            gaps[j] += 0.0 if known else 1.0
    return summary


@kernel
def _powers(values: Matrix, recipes: Matrix, out: OutMatrix) -> None:
    for i in range(len(values)):
        for j in range(len(recipes)):
            value = values[i, int(recipes[j, 0])]
            value = (recipes[j, 3] if np.isnan(value) else value) - recipes[j, 2]
            out[i, j] = value if recipes[j, 1] == 1 else value ** recipes[j, 1]
