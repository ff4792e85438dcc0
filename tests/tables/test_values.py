"""No value changes silently."""

import io
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from tests.direct import read
from tests.tables.files import cells, said, workbook


def column(*values):
    return "v,y\n" + "".join(f'"{value}",{7 * i % 5}\n' for i, value in enumerate(values))


def sheet(*values):
    return workbook(s=[["v", "y"], *([value, 7 * i % 5] for i, value in enumerate(values))])


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (sheet("1.210,5", "905,75", "1.425", 2.125), [1210.5, 905.75, 1425, 2.125]),
        (sheet("1.425", 2.5, 3), [1.425, 2.5, 3]),
        (sheet((0.12, "0%"), (0.5, "0%")), [0.12, 0.5]),
        (sheet((time(9, 30), "h:mm"), (time(0), "h:mm")), ["09:30:00", "00:00:00"]),
        (sheet((1.5, "[h]:mm"), (0.25, "[h]:mm")), ["36:00:00", "06:00:00"]),
        (sheet(*[True, False, None]), [True, False, None]),
        (column("12%", "0", "3.5%"), [12, 0, 3.5]),
        (column("$5", "7", "$9"), [5, 7, 9]),
        (column("'-1'", "'1'", "'+1'"), ["'-1'", "'1'", "'+1'"]),
        (column("F", "F", ""), ["F", "F", None]),
        (column("F", "T", "F"), [False, True, False]),
        (column("FALSE", "FALSE"), [False, False]),
        (column("1.5", ":", "2.5"), [1.5, None, 2.5]),
        (column("20141013T000000", "20150225T000000"), [date(2014, 10, 13), date(2015, 2, 25)]),
        (column("20141013T093000Z"), [datetime(2014, 10, 13, 9, 30)]),
        (column("2024-03-01 00:00:00+01:00", "2024-07-01T00:00+0200"), [date(2024, 3, 1), date(2024, 7, 1)]),
    ],
    ids=range(16),
)
def test_a_value_is_read_rightly(data, expected):
    assert cells(data)["v"] == expected


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (column("12 K", "950", "3 K"), ["12 K", "950", "3 K"]),
        (column("1.5 M", "2 K"), ["1.5 M", "2 K"]),
        (column("0.12", "15%", "0.3", "0.4"), ["0.12", "15%", "0.3", "0.4"]),
        (sheet((0.12, "0%"), "15%"), ["0.12", "15%"]),
        (column("14/03/55", "25/12/21"), [date(1955, 3, 14), date(2021, 12, 25)]),
        (column("2024-03-01 00:30:00+01:00"), [datetime(2024, 2, 29, 23, 30)]),
        ('[{"v": "2024-03-01T00:30:00+01:00"}]', [datetime(2024, 2, 29, 23, 30)]),
    ],
    ids=range(7),
)
def test_where_doubt_remains_a_note_names_the_column(data, expected):
    table = read(data)
    assert table.frame["v"].to_list() == expected
    assert "'v'" in said(table)


def test_midnights_in_a_time_zone_keep_their_day():
    out = io.BytesIO()
    days = pl.Series("v", [datetime(2024, 3, 1, tzinfo=ZoneInfo("Europe/Paris"))])
    pl.DataFrame([days, days.dt.offset_by("5h").alias("w")]).write_parquet(out)
    table = read(out.getvalue())
    assert table.frame.row(0) == (date(2024, 3, 1), datetime(2024, 3, 1, 4, tzinfo=UTC).replace(tzinfo=None))
    assert "UTC in 'w'" in said(table)


def test_a_model_s_boolean_may_be_a_lone_f():
    assert cells("v\nF\n", {"v": "boolean"}) == {"v": [False]}


def test_ids_that_differ_in_a_trailing_zero_stay_apart():
    assert cells("item_id,y\n1.1,1.10\n1.10,2.50\n") == {"item_id": ["1.1", "1.10"], "y": [1.1, 2.5]}


def test_markers_among_decimals_are_missing_and_noted():
    table = read("a,b,c\n1.5,2.5,NA\nNA,3.5,x\n2.5,1.25,y\n")
    assert table.frame["a"].to_list() == [1.5, None, 2.5]
    assert "missing values in 'a', 'c'." in said(table)


def test_types_apply_to_a_workbook_s_numbers():
    assert cells(sheet(10115, 80331), types=["v:category"])["v"] == ["10115", "80331"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["level 1", "level 2"], ["level 1", "level 2"]), (["$5", "$7"], [5, 7]), (["NA", "'=x"], [None, "=x"])],
)
def test_a_long_column_of_few_values_is_read_as_a_short_one_is(cells, expected):
    text = "x,y\n" + "".join(f"{cell},1\n" for cell in cells) * 3_000
    assert read(text).frame["x"].to_list() == expected * 3_000
