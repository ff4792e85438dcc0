"""Encodings, archives, the formats that are refused, and the CSV that is written."""

import bz2
import csv
import gzip
import io
import shutil
import subprocess

import pandas as pd
import polars as pl
import pytest

from statserve import settings
from statserve.errors import InvalidInput
from statserve.tables.writing import CSV, PARQUET, write
from tests.direct import codes, read
from tests.tables.files import cells, workbook, zipped

TEXT = b"x,y\n1,2\n3,4\n"
COLUMNS = {"x": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["город", "цена"]),
        ("cp1251", ["Наименование", "Количество"]),
        ("koi8-r", ["Наименование", "Количество"]),
        ("gbk", ["城市", "价格"]),
        ("big5", ["姓名", "年齡"]),
        ("cp949", ["도시", "가격"]),
        ("cp932", ["名前", "ふりがな"]),
        *(
            (encoding, names)
            for encoding in ("cp1252", "utf-8")
            for names in [
                ["temp °C", "area m²"],
                ["é", "à"],
                ["ÉTÉ", "ÇA"],
                ["µg", "€"],
                ["Größe", "año"],
                ["ÅÄÖ", "½"],
            ]
        ),
    ],
)
def test_a_code_page_is_known_by_a_header_alone(encoding, names):
    table = read((";".join(names) + "\n" + "1,5;2234\n" * 500).encode(encoding))
    assert table.frame.columns == names
    assert ("encoding" in codes(table.notes)) == (encoding != "utf-8")


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(TEXT),
        gzip.compress(TEXT[:6]) + gzip.compress(TEXT[6:]),
        gzip.compress(write(pl.DataFrame(COLUMNS), PARQUET)),
        zipped({"table.txt": TEXT}),
        zipped({"a/t.csv": TEXT, "README.md": "About", "__MACOSX/a/._t.csv": "\0"}),
        zipped({"t.xlsx": workbook(s=[["x", "y"], [1, 2], [3, 4]])}),
    ],
    ids=range(6),
)
def test_a_packed_table_is_read(data):
    assert cells(data) == COLUMNS


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"t.csv": data})], ids=["gz", "zip"])
def test_a_packed_table_is_bounded_once_unpacked(pack, monkeypatch):
    monkeypatch.setattr(settings, "_limits", settings.Limits(max_upload_bytes=5000, max_rows_bytes=1000))
    assert read(pack(TEXT + b"5,6\n" * 1000)).frame.height == 1002
    with pytest.raises(InvalidInput, match=r"(?i)max_rows_bytes"):
        read(pack(TEXT + b"5,6\n" * 1000), {"x": "number"})
    with pytest.raises(InvalidInput, match=r"(?i)max_upload_bytes"):
        read(pack(TEXT + b"5,6\n" * 2000))


def stata(version):
    out = io.BytesIO()
    pd.DataFrame(COLUMNS).to_stata(out, version=version)
    return out.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"$FL2@(#) IBM SPSS STATISTICS" + bytes(range(256)), "SPSS"),
        (stata(114), "Stata"),
        (stata(118), "Stata"),
        (bytes(12) + bytes.fromhex("c2ea8160b31411cf") + bytes(99), "SAS"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", "SAS"),
        (gzip.compress(b"X\n\0\0\0\x03\0\x04"), "R's own"),
        (b"% Iris, 1988\n\n@RELATION iris\n@ATTRIBUTE x REAL\n@DATA\n1,2\n", "ARFF"),
        (b'// prices\n[{"x": 1}]', "comments"),
        (b'[\n  /* prices */\n  {"x": 1}\n]', "comments"),
        (b'{"rows": [{"x": 1}, // first\n{"x": 2}]}', "comments"),
        (b'```json\n[{"x": 1}]\n```', "Markdown"),
        (bz2.compress(TEXT), "other than gzip"),
        (gzip.compress(TEXT)[:-9], "truncated"),
        (gzip.compress(gzip.compress(TEXT)), "another archive"),
        (zipped({"a.csv": TEXT, "b.csv": TEXT}), "'a.csv', 'b.csv'"),
        (zipped({"[Content_Types].xml": "<Types/>", "word/document.xml": "<w/>"}), "no workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_true_cause(data, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(data)


WRITTEN = pl.DataFrame(
    {
        "id": ["1.10", "1.1", "007", "12E3"],
        "Stück, netto": ["Zürich", 'say "hi"', "北京", "two\nlines"],
        "n": [1.5, -2.0, None, 4.0],
    }
)


def test_written_csv_reads_back_here_and_elsewhere():
    written = write(WRITTEN, CSV)
    assert read(written).frame.equals(WRITTEN)
    assert pd.read_csv(io.BytesIO(written), dtype=str)["id"].tolist() == WRITTEN["id"].to_list()


def test_written_csv_has_a_byte_order_mark_only_where_excel_needs_one():
    assert write(WRITTEN, CSV).startswith(b"\xef\xbb\xbfid,")
    assert write(pl.DataFrame(COLUMNS), CSV) == TEXT


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_written_csv_opens_rightly_in_libreoffice(tmp_path):
    frame = WRITTEN.with_columns(formula=pl.lit("=1+1"))
    (tmp_path / "table.csv").write_bytes(write(frame, CSV))
    commas_quotes_utf8_and_quoted_as_text = "44,34,76,1,,0,true"
    subprocess.run(
        [
            "soffice",
            f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}",
            "--headless",
            f"--infilter=CSV:{commas_quotes_utf8_and_quoted_as_text}",
            *("--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76"),
            *("--outdir", tmp_path / "saved", tmp_path / "table.csv"),
        ],
        check=True,
        capture_output=True,
    )
    with (tmp_path / "saved" / "table.csv").open(encoding="utf-8-sig", newline="") as saved:
        rows = list(csv.DictReader(saved))
    for name in ("id", "Stück, netto"):
        assert [row[name] for row in rows] == frame[name].to_list()
    assert [row["n"] for row in rows] == ["1.5", "-2", "", "4"]
    assert rows[0]["formula"] == "'=1+1"
