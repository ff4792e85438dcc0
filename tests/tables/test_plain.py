"""The shortcut for small plain bodies gives what the reader gives, or nothing."""

import io
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statserve.tables.read.plain import plain_columns
from statserve.tables.types.casting import as_floats, cast_to
from tests.direct import read

EXPECTED = {"x": "number", "home town": "category", "new": "boolean", "day": "date"}
ODD = [
    "",
    "NA",
    '"NA"',
    " 1",
    "#N/A",
    "'-1",
    "a;b",
    '"1,5"',
    "$5",
    "u\u0308",
    "Total",
    "1e999",
    "01/02/2024",
    "# a",
    "nan",
]
CELLS = {
    "x": ["1", "-2.5", "1.234", "007", "1e-3", '"4"', "12345678901234567890"],
    "home town": ["Oslo", "New York", "7", "1.10", "Zürich", '"Rome"', "None", "-", "kg"],
    "new": ["true", "F", "0", "Yes"],
    "day": ["2024-01-31", "2024-01-31T10:30:00", "2024-02-30"],
    "other": ["5", "word", "2020"],
}


def assert_agrees_with_reader(body, expected):
    if (columns := plain_columns(body, expected)) is None:
        return
    frame = read(body, expected).frame
    for name, kind in expected.items():
        ours = (
            cast_to(pl.Series(name, columns[name], strict=False).cast(pl.String), kind)
            if any(value is not None for value in columns[name])
            else None
        )
        theirs = cast_to(frame[name], kind)
        if ours is None:
            assert theirs.to_list() == columns[name]
        elif kind == "category":
            assert theirs.to_list() == ours.to_list()
        else:
            assert as_floats(theirs).tolist() == pytest.approx(as_floats(ours).tolist(), rel=0, abs=0, nan_ok=True)


@settings(max_examples=200)
@given(st.data())
def test_one_row_of_csv(data):
    names = data.draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, unique=True))
    row = [data.draw(st.sampled_from(CELLS[name] * 8 + ODD)) for name in names]
    newline = data.draw(st.sampled_from(["\n", "\r\n"]))
    body = (",".join(names) + newline + ",".join(row) + data.draw(st.sampled_from(["", newline]))).encode()
    assert_agrees_with_reader(body, {name: EXPECTED[name] for name in names if name in EXPECTED})


def arrow(columns, **options):
    out = io.BytesIO()
    pl.DataFrame(columns).write_ipc_stream(out, **options)
    return out.getvalue()


ROWS = {"x": [1.5, None], "home town": ["Oslo", "Rome"], "new": [True, False], "day": [date(2024, 1, 31), None]}


def test_ordinary_bodies_take_the_shortcut():
    row = {"x": [1.5], "home town": ["Oslo"], "new": [True], "day": ["2024-01-31"]}
    assert plain_columns(b"x,home town,other,new,day\n1.5,Oslo,,true,2024-01-31\n", EXPECTED) == row
    for level in (pl.CompatLevel.oldest(), pl.CompatLevel.newest()):
        assert plain_columns(arrow(ROWS, compat_level=level), EXPECTED) == ROWS | {"day": ["2024-01-31", None]}
    assert_agrees_with_reader(arrow(ROWS), EXPECTED)


@pytest.mark.parametrize(
    "body",
    [
        arrow(ROWS, compression="zstd"),
        arrow(ROWS | {"x": ["1,5", "2"]}),
        arrow(ROWS | {"x": [float("nan"), 1.0]}),
        arrow(ROWS | {"home town": [" Oslo", "Rome"]}),
        arrow(ROWS | {"more": [[1], [2]]}),
        arrow(ROWS)[:-40],
        arrow({"x": [1.5]}),
        b'{"x": 1}',
    ],
    ids=range(8),
)
def test_anything_else_is_left_to_the_reader(body):
    assert plain_columns(body, EXPECTED) is None
