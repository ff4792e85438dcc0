"""Where a table begins and ends, which upload and prediction must agree on."""

from datetime import date

import pytest

from statserve.errors import InvalidInput
from statserve.tables.table import type_of
from tests.direct import codes, read
from tests.tables.files import cells, said, workbook

TOWNS = {"town": ["Aba", "Bern", "Cork", "Dax"], "men": [11, 23, 47, 5], "women": [20, 31, 52, 9]}
HEADER = "town,men,women\n"
BODY = "Aba,11,20\nBern,23,31\nCork,47,52\nDax,5,9\n"
SHEET = [list(TOWNS), *zip(*TOWNS.values(), strict=True)]

NOT_DATA = {
    "units": HEADER + ",kg,%\n" + BODY,
    "dashes and a currency": HEADER + "-,-,€\n" + BODY,
    "descriptions": HEADER + "Name of the town,Number of men,Number of women\n" + BODY,
    "descriptions and keys": HEADER + 'Town,Men,Women\n"{""id"":""town""}","{""id"":""men""}",{}\n' + BODY,
    "pandas' levels": "Measure,men,women\nYear,now,now\ntown,,\n" + BODY,
    "comments": HEADER
    + "# checked, twice, by hand\nAba,11,20\n#moved\nBern,23,31\n# a, b, c, 4\nCork,47,52\nDax,5,9\n",
    "comments above": "#made by hand\n#on Monday, at noon, twice\n" + HEADER + BODY,
    "a numbered footnote": workbook(s=[*SHEET, ["1) Revised"]]),
    "many comments": HEADER + BODY.replace("Bern", "# more\n" * 150 + "Bern"),
    "a title wider than the table": "Made by Tool,version two,on Monday, 3 May 2021\n" + HEADER + BODY,
    "one row of details": "latitude,longitude,height\n52.5,13.4,38\n\n" + HEADER + BODY,
    "unlabelled sums": HEADER + BODY + ",86,112\n",
    "sums under any label": HEADER + BODY + "Yhteensä,86,112\n",
    "one sum": HEADER + BODY + "Everywhere,,112\n",
    "a sum and a mean": HEADER + BODY + "Everywhere,86,28\n",
    "sums and a source": HEADER + BODY + "合计,86,112\n资料来源：统计局\n",
    "a source in Russian": HEADER + BODY + "Источник: Росстат,,\n",
    "a source in Georgian": HEADER + BODY + "წყარო: საქსტატი,,\n",
    "ctrl-z": HEADER + BODY + "\x1a",
    "ctrl-z on the last line": HEADER + BODY.strip() + "\x1a",
    "remarks below a sheet": workbook(s=[*SHEET, ["All figures are provisional"], ["May 2024 edition"]]),
    "an empty last column omitted": "town,men,women,closed\nAba,11,20,\nBern,23,31\nCork,47,52\nDax,5,9\n",
    "two of them always omitted": "town,men,women,approve,reject\n" + BODY,
}


@pytest.mark.parametrize("name", NOT_DATA)
def test_what_is_not_data_is_left_out_of_an_upload_and_of_a_prediction(name):
    assert cells(NOT_DATA[name]) == TOWNS
    assert cells(NOT_DATA[name], {"men": "number", "women": "number"}) == TOWNS


TWO_LEVELS = {
    "repeated": ",x,x,y,y\n,min,max,min,max\ntown,,,,\n",
    "written once": ",x,,y,\ntown,min,max,min,max\n",
    "first name above": "town,x,,y,\n,min,max,min,max\n",
    "named levels": "variable,x,x,y,y\nstatistic,min,max,min,max\ntown,,,,\n",
    "a pivot table": ",x,x,y,y\nstatistic,min,max,min,max\ntown,,,,\n",
    "below a title": "Ranges\n\n,x,,y,\ntown,min,max,min,max\n",
}


@pytest.mark.parametrize("name", TWO_LEVELS)
def test_two_levels_of_names_are_joined(name):
    text = TWO_LEVELS[name] + "Aba,1,2,3,4.5\nBern,5,7,8,9\nCork,2,4,1,6\n"
    for expected in (None, {"x max": "number", "y min": "number"}):
        table = read(text, expected)
        assert table.frame.columns == ["town", "x min", "x max", "y min", "y max"]
        assert table.frame["x max"].to_list() == [2, 7, 4]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",men,,women,\ntown,2019,2020,2019,2020", ["town", "men 2019", "men 2020", "women 2019", "women 2020"]),
        ("town,men,,women,\n,2019,2020,2019,2020", ["town", "men 2019", "men 2020", "women 2019", "women 2020"]),
        (",2019,,2020,\ntown,men,women,men,women", ["town", "2019 men", "2019 women", "2020 men", "2020 women"]),
        ("town,men,,women,\n,n,%,n,%", ["town", "men n", "men %", "women n", "women %"]),
    ],
)
def test_years_and_units_can_be_a_level(header, names):
    assert list(cells(header + "\nAba,1,2,3,4.5\nBern,5,7,8,9\nCork,2,4,1,6\n")) == names


def test_a_survey_s_options_join_their_question():
    columns = cells("respondent,Pets,,age\n,Cat,Dog,\n101,Cat,,30\n102,,Dog,41\n103,Cat,Dog,25\n")
    assert list(columns) == ["respondent", "Pets Cat", "Pets Dog", "age"]
    assert columns["age"] == [30, 41, 25]


def test_merged_cells_name_and_fill_their_columns():
    rows = [["site", "yield", None], [None, "wet", "dry"], ["north", 1, 2], [None, 3, 4], ["south", 5, 7], [None, 8, 9]]
    columns = cells(workbook(["A1:A2", "B1:C1", "A3:A4", "A5:A6"], s=rows))
    assert list(columns) == ["site", "yield wet", "yield dry"]
    assert columns["site"] == ["north", "north", "south", "south"]


def test_prices_under_pandas_two_levels():
    columns = cells("Price,Close,Close\nTicker,AA,BB\nDate,,\n2024-01-02,10.5,3.5\n2024-01-03,10.75,3.25\n")
    assert columns == {"Date": [date(2024, 1, 2), date(2024, 1, 3)], "Close AA": [10.5, 10.75], "Close BB": [3.5, 3.25]}


@pytest.mark.parametrize(
    "row",
    ["pending,,", "pending,pending,pending", "high,low,none", "A,B,C", "not measured yet,to be confirmed,", "tbd,3,4"],
)
def test_a_first_row_of_words_stays_in_a_prediction(row):
    table = read(f"a,b,c\n{row}\n1,2,3\n2,3,5\n", dict.fromkeys("abc", "number"))
    assert table.frame.height == 3


@pytest.mark.parametrize(
    ("text", "n_rows"),
    [
        ("red,small,yes\nblue,large,no\nred,large,yes\nblue,small,no\n", 4),
        ("colour,size\nred,small\ncolour,size\nblue,large\n", 3),
        ("town,x,y\nAba,n.d.,n.d.\nBern,1,2\nCork,3,5\n", 3),
        ("a,b\n1,1\n2,1\n3,2\n", 3),
        ("name,n\na,1\nb,1\nc,1\nd,3\n", 4),
        ("step,n\n1,1\n2,1\n3,2\n4,4\n5,8\n6,16\n", 6),
        ("a,b\n15,125\n30,250\n45,375\n", 3),
        ("a,b\n1000,100\n2000,200\n3000,300\n6000,600\n", 4),
        ("x,y\n" + "".join(f"{x},{2**x}\n" for x in range(20)), 20),
        ("day,n\n2024-01-01,11\n2024-01-02,23\n2024-01-03,47\n2024-01-04,81\n", 4),
        (",men,,women,\ntown,n,%,n,%\nNorth,,,,\nAba,1,2,3,4\nSouth,,,,\nBern,5,6,7,8\n", 4),
        ("kind,n\na,10\nb,20\nc,30\na,60\n", 4),
        ("name,n\na,40\nb,-30\nc,15\nd,25\n", 4),
        ("colour,n\n#FF0000,1\n#00FF00,\n#0000FF,3\n", 3),
        ("item,n\n# of rooms,4\n# of doors,7\n", 2),
        ("a,b\n1,2\n3,5\npending,\n", 3),
        ("film,year,gross\nUp,2009,7\nAlien: Covenant,2017,2\nStar Trek: Beyond,,\n", 3),
    ],
)
def test_no_row_of_data_is_lost(text, n_rows):
    assert read(text).frame.height == n_rows


def test_a_header_above_text_is_noted_as_a_guess():
    assert "`header_row` to 0" in said(read("Ann,Oslo\nBob,Rome\nCy,Bern\n"))


@pytest.mark.parametrize(
    "first", ["a,b\n1,2\n3,4\n", "town,n\nAba,1\nBern,2\nCork,3\n", "t,a,b\nx,1,2\ny,3,4\n", "w,n\na,1\nb,2\n"]
)
def test_the_first_of_two_tables_is_not_taken_for_a_title(first):
    text = first + "\nw,x,y,z\n" + "1,2.5,3,4\n5,6.5,7,9\n" * 6
    line = first.count("\n") + 2
    with pytest.raises(InvalidInput, match=f"more than one table.*`header_row` to {line}"):
        read(text)
    assert read(text, header_row=line).frame.shape == (12, 4)


def test_years_alone_are_a_header_unless_the_columns_hold_years():
    assert list(cells("2019,2020\n15,25\n31,42\n")) == ["2019", "2020"]
    assert cells("1990,1991\n1985,2001\n1970,1999\n")["x1"] == [1990, 1985, 1970]


def test_sums_with_no_label_at_all_need_many_digits():
    table = read("x,y\n12.5,310\n20.25,77\n8.5,120\n41.25,507\n")
    assert table.frame.height == 3
    assert "total_row" in codes(table.notes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b,c\n1,2\n3,4,5\n", None),
        ("a,b,c\n1;2;3\n4;5;6\n1,2\n", None),
        ("a,b,c\n1,2\n", {"c": "number"}),
    ],
)
def test_a_short_row_is_refused_if_its_missing_column_matters(text, expected):
    with pytest.raises(InvalidInput, match="Line"):
        read(text, expected)


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ('item,n\n"pipe 2\\" wide",1\nvalve,2\n"hose 3\\"",3\n', ['pipe 2" wide', "valve", 'hose 3"']),
        ('"item" "n"\n"1" "a \\"b\\"" 1\n"2" "c\td" 2\n"3" "e" 3\n', ['a "b"', "c\td", "e"]),
        ('"item" "n"\n"1"\t"a b" 1\n"2"\t"c" 2\n"3"\t"e" 3\n', ["a b", "c", "e"]),
        ('"item" "n"\n"1"\t"a b"\t1\n"2"\t"c"\t2\n"3"\t"e"\t3\n', ["a b", "c", "e"]),
        ('item,n\n"C:\\dir\\",1\nb,2\n"D:\\",3\n', ["C:\\dir\\", "b", "D:\\"]),
        ('item\tn\n"Blue" bay\t1\n"a" or "b"\t2\nc\t3\n', ['"Blue" bay', '"a" or "b"', "c"]),
        ('item\tn\n"Twas\t1\nb\t2\npipe 3"\t3\n', ['"Twas', "b", 'pipe 3"']),
        ('item\tn\n"a\tb"\t1\n"two\nlines"\t2\nc\t3\n', ["a\tb", "two\nlines", "c"]),
        ('item,n\n2" pipe,1\nb,2\n3" hose,3\n', ['2" pipe', "b", '3" hose']),
    ],
)
def test_quotes_swallow_no_rows(text, items):
    columns = cells(text)
    assert columns["item"] == items
    assert columns["n"] == [1, 2, 3]


def test_quotes_that_may_have_swallowed_rows_are_noted():
    assert "'item' seems to hold whole rows" in said(read('item,n\na,1\n",2\n",3\nb,4\n'))


def test_words_may_be_separated_by_spaces():
    assert cells("colour size\nred small\nblue large\nred large\n")["size"] == ["small", "large", "large"]
    assert list(cells("full name\nAnn Lee\nBob Ray\n")) == ["full name"]
    assert list(cells("home town\nNew York\nNew Delhi\n", {"home town": "category"})) == ["home town"]


@pytest.mark.parametrize(
    "text", ["a b\tc\n1 2\t3\n4 5\t6\n", "a\tb c\n1 2 3\n4\t5\t6\n", "# by hand\n# a b c\n1 2 3\n4 5 6\n"]
)
def test_numbers_may_be_separated_by_spaces_and_tabs(text):
    assert cells(text) == {"a": [1, 4], "b": [2, 5], "c": [3, 6]}


def test_a_description_over_the_only_column_of_numbers_is_left_out():
    text = "name,Q1\nWho are you?,How many cups of tea?\nAnn,3\nBo,4\nCy,6\n"
    assert cells(text)["Q1"] == cells(text, {"Q1": "number"})["Q1"] == [3, 4, 6]


def test_three_header_rows_leave_the_types_alone():
    text = "StartDate,Q1\nStart Date,How many cups?\n{a},{b}\n" + "2024-03-01 09:00:00,2\n2024-03-02 09:30:00,5\n" * 3
    assert [type_of(dtype) for dtype in read(text).frame.dtypes] == ["date", "number"]
