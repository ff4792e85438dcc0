"""Date parts, remainders and gaps, against Python's own."""

import math
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statserve.errors import InvalidInput
from statserve.expressions.evaluation import Expression
from statserve.preprocessing.derived import operand
from tests.direct import fit


def values(source, **columns):
    arrays = {name: operand(pl.Series(name, cells)) for name, cells in columns.items()}
    return Expression(source).evaluate(arrays, len(next(iter(arrays.values())))).tolist()


@given(st.datetimes().map(lambda time: time.replace(microsecond=0)))
def test_the_parts_of_any_date(time):
    parts = [values(f"{part}(t)", t=[time, None]) for part in ("year", "month", "weekday", "hour")]
    np.testing.assert_array_equal(
        np.transpose(parts), [[time.year, time.month, time.isoweekday(), time.hour], [np.nan] * 4]
    )


@pytest.mark.parametrize("year", [1, 1700, 1969, 2024, 2500, 9999])
def test_every_hour_begins_exactly_on_time(year):
    assert values("hour(t)", t=[datetime(year, 3, 1, hour) for hour in range(24)]) == list(range(24))


@given(st.floats(-1e6, 1e6), st.integers(-9, 9).filter(bool))
def test_floor_and_remainder(a, b):
    assert values("floor(a)", a=[a]) == [math.floor(a)]
    assert values("1 + a % b * 2", a=[a], b=[b]) == [1 + a % b * 2]


@pytest.mark.parametrize("cell", [1.5, "text", True, date(2024, 1, 1)])
def test_is_missing_of_every_type(cell):
    assert values("is_missing(a)", a=[cell, None]) == [0, 1]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("t == '2024-07-01'", [0, 1, 0]),
        ("t > '2024-07-01'", [0, 0, 1]),
        ("t >= '2024-07-01 00:00'", [0, 1, 1]),
        ("'2024-07-01 09:00' < t", [0, 0, 1]),
        ("t >= '2024-07'", [0, 1, 1]),
        ("t < '2024-06-31'", [1, 0, 0]),
    ],
)
def test_a_date_compares_the_same_alone_and_among_others(source, expected):
    times = [datetime(2024, 6, 30, 23), datetime(2024, 7, 1), datetime(2024, 7, 1, 10)]
    assert values(source, t=times) == expected == [values(source, t=[time])[0] for time in times]


@pytest.mark.parametrize(("source", "words"), [("year(a)", "date column"), ("t + 1", "a date"), ("t", "gives a date")])
def test_dates_and_numbers_do_not_mix(source, words):
    with pytest.raises(InvalidInput, match=words):
        values(source, a=[1], t=[date(2024, 1, 1)])


@pytest.mark.parametrize("source", ["median(x)", "log(x, 2)"])
def test_a_wrong_call_is_refused_even_where_nothing_uses_it(source):
    with pytest.raises(InvalidInput, match=source.partition("(")[0]):
        fit({"x": [1, 2, 3], "y": [1, 2, 4]}, {"kind": "ols"}, features=["x"], derived={"unused": source})
