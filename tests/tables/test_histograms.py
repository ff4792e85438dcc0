from datetime import date

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from statserve.tables.histograms import BARS, histogram


def test_numbers_fall_in_numpys_bins():
    values = np.random.default_rng(0).normal(size=500)
    assert histogram(pl.Series(values)).counts == np.histogram(values, BARS)[0].tolist()


def test_evenly_spread_whole_numbers_give_level_bars():
    assert histogram(pl.Series([1, 2, 2, 4, None])).counts == [1, 2, 0, 1]
    assert histogram(pl.Series(range(30))).counts == [2] * 15
    assert histogram(pl.Series([date(2024, 1, 1), date(2024, 1, 3)])).counts == [1, 0, 1]


def test_levels_come_commonest_first():
    shape = histogram(pl.Series(["b", "a", "b", None]))
    assert (shape.levels, shape.counts) == (["b", "a"], [2, 1])


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.none(), max_size=20))
def test_every_value_is_counted_once(values):
    counts = histogram(pl.Series(values, dtype=pl.Float64)).counts
    assert sum(counts) == len(values) - values.count(None)
    assert len(counts) <= BARS
