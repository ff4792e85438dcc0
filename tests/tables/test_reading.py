import json
from datetime import date, datetime

import polars as pl
import pytest

from statserve.errors import InvalidInput
from statserve.tables.writing import ARROW_FILE, ARROW_STREAM, CSV, PARQUET, write
from tests.direct import codes, read
from tests.tables.files import cells, workbook

CLEAN = {"town": ["Zürich", "São Paulo", "Oslo"], "size": [1234.5, -20.25, 0.5], "count": [3, 1500, 7]}
TEXT = "town,size,count\nZürich,1234.5,3\nSão Paulo,-20.25,1500\nOslo,0.5,7\n"
HEADER, BODY = TEXT.split("\n", 1)
RECORDS = pl.DataFrame(CLEAN).to_dicts()


SHEET = [list(CLEAN), *zip(*CLEAN.values(), strict=True)]
SAME = {
    "bom": (TEXT.encode("utf-8-sig"), None),
    "utf-16": (TEXT.encode("utf-16"), None),
    "utf-16 with no mark": (TEXT.encode("utf-16-le"), None),
    "windows-1252": (TEXT.encode("cp1252"), "encoding"),
    "cr": (TEXT.replace("\n", "\r"), None),
    "doubled cr": (TEXT.replace("\n", "\r\r\n"), None),
    "pipes": (TEXT.replace(",", "|"), "delimiter"),
    "spaces": (TEXT.replace(",", "   ").replace("São Paulo", '"São Paulo"'), "delimiter"),
    "sep line": ("sep=:\n" + TEXT.replace(",", ":"), "delimiter"),
    "titles": ("Towns, by size\n\n" + TEXT, "title_rows"),
    "details": ("Exported,2024-01-31\nBy,the office\n\n" + TEXT, "title_rows"),
    "group names": (",Measures,\n" + TEXT, "title_rows"),
    "units": (f"{HEADER}\n,(km²),(n)\n{BODY}", "units_row"),
    "bare units": (f"{HEADER}\n,$,-\n{BODY}", "units_row"),
    "title with commas": ("Towns by size, in hectares, 2024 edition\n" + TEXT, "title_rows"),
    "one detail": ("Exported,2024-01-31\n" + TEXT, "title_rows"),
    "comments": ("# towns, by size, mostly\n# more\n" + TEXT, "title_rows"),
    "footnote as wide as the table": (TEXT + "\nSource: a survey, 2020, 3\n", "footnotes"),
    "total and average": (TEXT + "Total,1214.75,1510\nAverage,404.9,503\n", "total_row"),
    "footnotes": (TEXT + "\nSource: a survey, 2020, table 3, page 4\n* provisional\n", "footnotes"),
    "empty rows": (TEXT.replace("\nOslo", "\n,,\n  \nOslo") + "\n\n", "empty_rows_among_data"),
    "empty columns": ("".join(f",{line},,\n" for line in TEXT.splitlines()), "empty_columns"),
    "total": (TEXT + "Total,1214.75,1510\n", "total_row"),
    "padding": (TEXT.replace(",", " , ").replace("ü", "u\u0308"), None),
    "european": ("town;size;count\nZürich;1.234,5;3\nSão Paulo;-20,25;1.500\nOslo;0,5;7\n", "decimal_comma"),
    "french": ("town;size;count\nZürich;1\u202f234,5;3\nSão Paulo;−20,25;1 500\nOslo;5e-1;7\n", "decimal_comma"),
    "accounts": (
        'town,size,count\nZürich,"US$1,234.50",3%\nSão Paulo,($20.25),"1,500%"\nOslo,US$.5,7%\n'.replace("($", "(US$"),
        "formatted_numbers",
    ),
    "records": (json.dumps({"rows": RECORDS}), None),
    "lines": ("\n".join(map(json.dumps, RECORDS)), None),
    "split": (json.dumps({"columns": SHEET[0], "index": [0, 1, 2], "data": SHEET[1:]}), None),
    "xlsx": (workbook(cover=[["Towns"]], towns=[["A title"], [], *SHEET], other=SHEET[:2]), "sheet"),
    **{kind: (write(pl.DataFrame(CLEAN), kind), None) for kind in (CSV, PARQUET, ARROW_FILE, ARROW_STREAM)},
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_is_the_same_table(name):
    data, note = SAME[name]
    table = read(data)
    assert table.frame.to_dict(as_series=False) == CLEAN
    assert note is None or note in codes(table.notes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2.5\n3,4\n", {"x1": [1, 3], "x2": [2.5, 4]}),
        ("5.1,3.5,red\n4.9,3,blue\n", {"x1": [5.1, 4.9], "x2": [3.5, 3], "x3": ["red", "blue"]}),
        ("town,2019,2020\na,5,6\nb,7,8\n", {"town": ["a", "b"], "2019": [5, 7], "2020": [6, 8]}),
        ("0,1\n0.5,0.25\n", {"0": [0.5], "1": [0.25]}),
        ('"a" "b"\n"r1" 1 2\n"r2" 3 4\n', {"row_names": ["r1", "r2"], "a": [1, 3], "b": [2, 4]}),
        ("a,a,a_2\n1,2,3\n", {"a": [1], "a_3": [2], "a_2": [3]}),
        ("x,β\n0,✓\n1,£5\n", {"x": [0, 1], "β": ["✓", "£5"]}),
        ("p,y\né,1\né,2\n".encode("cp1252"), {"p": ["é", "é"], "y": [1, 2]}),
        ('x\n""\n3\n\n', {"x": [None, 3]}),
        ("x\n1\n2\n3\n\nSource: a survey\n", {"x": [1, 2, 3]}),
        ("Ann,25,170\nBob,31,180.5\n", {"x1": ["Ann", "Bob"], "x2": [25, 31], "x3": [170, 180.5]}),
        ("a,NA,NA\nb,1,2\nc,3,4\n", {"x1": ["a", "b", "c"], "x2": [None, 1, 3], "x3": [None, 2, 4]}),
        ("1.5,,\n1,2,3\n4,5,6\n", {"x1": [1.5, 1, 4], "x2": [None, 2, 5], "x3": [None, 3, 6]}),
        (",0,1\n0,5,2\n1,2,3\n", {"row_names": [0, 1], "0": [5, 2], "1": [2, 3]}),
        (",,y\na,u,1\na,v,2\n", {"row_names": ["a", "a"], "x2": ["u", "v"], "y": [1, 2]}),
        ('"x"\n"1" 5\n"2" 7\n', {"row_names": [1, 2], "x": [5, 7]}),
        ('"x" "z"\n"1" 2 3\n', {"row_names": [1], "x": [2], "z": [3]}),
        ('"a" "b"\n"u" "v"\n', {"a": ["u"], "b": ["v"]}),
        ("# x y\n1 2\n3 4\n", {"x": [1, 3], "y": [2, 4]}),
        ("n,x,y\nz,n.d.,n.d.\na,1,2\n", {"n": ["z", "a"], "x": ["n.d.", "1"], "y": ["n.d.", "2"]}),
        (
            "n,y\na,1\nb,1\nTotal Wine,2\nAlien: Covenant,\n",
            {"n": ["a", "b", "Total Wine", "Alien: Covenant"], "y": [1, 1, 2, None]},
        ),
        (workbook(s=[["a", "b"], ["1,5", 1.234], [3.125, 2.345]]), {"a": [1.5, 3.125], "b": [1.234, 2.345]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("town\nNew York\nSan José\n", {"town": ["New York", "San José"]}),
        (
            "a,b\n1,x\nNA,NA\n?,None\n#DIV/0!,\n****,y\n",
            {"a": [1, None, None, None, None], "b": ["x", None, "None", None, "y"]},
        ),
        ('a,b\n"NA",1\nyes,"NA"\nNA,3\n', {"a": ["NA", "yes", None], "b": [1, None, 3]}),
        ("a,b\nEU,T\nNA,false\n", {"a": ["EU", "NA"], "b": [True, False]}),
        ("a,b\n02134,9007199254740993\n7,1\n", {"a": ["02134", "7"], "b": ["9007199254740993", "1"]}),
        ('a,b\n"US$ -",3504.\n"US$1.00",12 kg\n'.replace("3504.", "3504. kg"), {"a": [0, 1], "b": [3504, 12]}),
        ("a,b\n$1,1\n€2,2\n", {"a": ["$1", "€2"], "b": [1, 2]}),
        ('a,b\n5" disk,1\nplain,2\n', {"a": ['5" disk', "plain"], "b": [1, 2]}),
        ("a,b\nx,1\ny,\n", {"a": ["x", "y"], "b": [1, None]}),
        ("a,b\nx,1\ny,2\nTotal,9\n", {"a": ["x", "y", "Total"], "b": [1, 2, 9]}),
        ("a,b\n01/02/2024,1\n31/01/2024,2\n", {"a": [date(2024, 2, 1), date(2024, 1, 31)], "b": [1, 2]}),
        ("a,b\n2024-01-31T10:30:00Z,5 Mar 2024\n", {"a": [datetime(2024, 1, 31, 10, 30)], "b": [date(2024, 3, 5)]}),
        ('[{"a": "10"}, {"a": "7", "b": NaN}, {"a": null, "b": 1}]', {"a": ["10", "7", None], "b": [None, None, 1]}),
        ("*,^a$\n1,2\n", {"*_": [1], "^a$_": [2]}),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_cells_mean(text, expected):
    assert cells(text) == expected


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (b'a,b\n"two\nlines",2\n3,4,5\n6,7\n', "Line 4 has 3 fields"),
        (b"a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 has 2 fields"),
        (b"a,b\n" + b"1,2\n" * 500 + b"3", "Line 502"),
        (b'a,b\n1,"open\n2,3\n', "Line 2 .* quote"),
        (b"a;b\n1,234;x\n2,345;y\n", "'a', row 1.*decimal"),
        (b"a;b\n1.234;x\n2.345;y\n", "'a', row 1.*decimal"),
        (b"id,x\n1,2,5\n2,3,5\n", "Line 2 has 3 fields"),
        (b"%PDF-1.7 ...", "PDF"),
        (workbook(s=SHEET)[:900], "truncated workbook"),
        (write(pl.DataFrame(CLEAN), PARQUET)[:-20], "truncated"),
        (b'{"rows": [{"a": 1}', "not valid JSON"),
        (b'[{"a": {"b": 1}}]', "'a', row 1"),
        (b'{"columns": ["a"], "data": [[1], [2, 3]]}', "Row 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_broken_or_ambiguous_is_named(data, words):
    with pytest.raises(InvalidInput, match=words):
        read(data)


def test_options_settle_what_is_ambiguous():
    assert cells("a;b\n1,234;1\n", decimal=",")["a"] == [1.234]
    assert cells("a;b\n1,234;1\n", decimal=".")["a"] == [1234]
    assert cells("a,b\n01/02/2024,1\n", date_order="dmy")["a"] == [date(2024, 2, 1)]
    assert cells("a,b\nДа,1\n".encode("cp1251"), encoding="cp1251")["a"] == ["Да"]
    assert cells("7,3\n1,2\n", header_row=1) == {"7": [1], "3": [2]}
    assert cells("a,b\nc,d\n", header_row=0) == {"x1": ["a", "c"], "x2": ["b", "d"]}
    assert cells("a,B\n1.50,007\n", types=["a:category,b:number"]) == {"a": ["1.50"], "B": [7]}
    assert cells(workbook(one=SHEET, two=[["a"], [1]]), sheet="Two") == {"a": [1]}


def test_guesses_are_noted():
    assert codes(read("a,b\n01/02/2024,red\n02/03/2024,Red\n").notes) == ["date_order", "levels_differ_in_case"]
    assert read("ID,index,b\n1,4,1\n2,4,2\n").identifiers == ["ID"]
    assert "'about 3' in row 3" in read("a,b\n1,1\n2,1\nabout 3,1\n4,1\n").mixed_columns["a"]


def test_a_workbook_keeps_every_digit_and_its_text():
    rows = [["a", "b", "c"], [1 / 3, "02134", date(2024, 1, 2)], [1e-12, "7", date(2024, 3, 4)]]
    columns = cells(workbook(sheet=rows))
    assert columns.pop("a") == pytest.approx([1 / 3, 1e-12], rel=1e-15, abs=0)
    assert columns == {"b": ["02134", "7"], "c": [date(2024, 1, 2), date(2024, 3, 4)]}


def test_a_model_s_types_decide_how_its_inputs_are_read():
    expected = {"2019": "number", "code": "category", "gap": "number"}
    table = read("CODE;2019;gap;other\n1.50;007;;1,234\n", expected)
    assert table.frame.row(0)[:3] == ("1.50", 7, None)


def test_text_that_a_spreadsheet_would_run_is_guarded_and_comes_back():
    table = pl.DataFrame({"=name": ["=1+1", "-x", "'=kept", "@a", "NA", None], "n": [-1, 2, 3, 4, 5, 6]})
    written = write(table, CSV)
    assert not any(line.lstrip(b'"').startswith((b"=", b"-", b"@")) for line in written.splitlines())
    assert read(written).frame.equals(table)


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_a_json_number_is_never_read_as_another(options):
    assert read('[{"x": 1.234}, {"x": "2,5"}]', **options).frame["x"].to_list() == [1.234, 2.5]
    rows = '[{"x": 1.234, "z": "2,5"}, {"x": "NA", "z": 3}]'
    assert read(rows, **options).frame["x"].to_list() == [1.234, None]


def test_json_text_with_a_doubtful_point_is_refused():
    with pytest.raises(InvalidInput, match="could be"):
        read('[{"x": "1.234", "z": "2,5"}]', {"x": "number", "z": "number"})
