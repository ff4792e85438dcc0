"""The shape of a column, small enough to draw beside its name."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from statserve.tables.table import type_of

BARS = 24
SAMPLED_ROWS = 20_000  # more would not change a picture this small


@dataclass(frozen=True)
class Histogram:
    """Equal bins from least to greatest; or the commonest levels, which `levels` then names."""

    counts: list[int]
    levels: list[str]


def histogram(column: pl.Series) -> Histogram:
    cells = (column.sample(SAMPLED_ROWS, seed=0) if len(column) > SAMPLED_ROWS else column).drop_nulls()
    if type_of(cells.dtype) in ("category", "boolean"):
        tally = cells.cast(pl.String).alias("level").value_counts()
        commonest = tally.sort("count", "level", descending=[True, False]).head(BARS)
        return Histogram(commonest["count"].to_list(), commonest["level"].to_list())
    values = cells.to_physical().cast(pl.Float64).to_numpy()
    halves = values[np.isfinite(values)] / 2  # so that the range cannot overflow
    if not len(halves):
        return Histogram([], [])
    span = np.ptp(halves)
    # Whole numbers get equally many to a bin, or their bars would rise and fall with the rounding.
    if span == 0 or np.all(halves % 0.5 == 0):
        width = np.ceil((span + 0.5) / BARS * 2) / 2
        bins = (halves - halves.min()) // width
    else:
        bins = (halves - halves.min()) / span * BARS
    return Histogram(np.bincount(np.minimum(bins, BARS - 1).astype(np.int64)).tolist(), [])
