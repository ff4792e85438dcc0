"""The parts of a date that repeat, as derived features for a method that can use them."""

from collections.abc import Container, Sequence
from datetime import timedelta

import polars as pl

from statserve.tables.table import Table

# How long a column must span for each part to have come round often enough to tell it from the trend.
SPANS_NEEDED = {"month": timedelta(days=540), "weekday": timedelta(days=14), "hour": timedelta(days=2)}


def calendar_parts(table: Table, features: Sequence[str], taken: Container[str]) -> dict[str, str]:
    """For the dates among the features: names that are not `taken`, such as `weekday(sold)`, and their expressions."""
    parts = {}
    for column, dtype in table.frame.schema.items():
        if not dtype.is_temporal() or column not in features or "`" in column:  # no expression can name a backtick
            continue
        times = table.frame[column].drop_nulls().cast(pl.Datetime)
        span = (times - times.min()).max()
        for part, needed in SPANS_NEEDED.items():
            name = f"{part}({column})"
            repeats = isinstance(span, timedelta) and span >= needed
            if repeats and name not in taken and getattr(times.dt, part)().n_unique() > 1:
                parts[name] = f"{part}(`{column}`)"
    return parts
