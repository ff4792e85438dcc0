import csv
import io
from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statserve.errors import InvalidInput
from statserve.tables.describing import describe
from tests.direct import read
from tests.tables.test_reading import SAME

WORDS = ["red", "dark blue", "Zürich", 'say "hi"', "a,b", "c;d", "e|f", "two\nlines", "None", "x1"]
CELLS = {
    "whole": st.integers(-(10**9), 10**9),
    "decimal": st.integers(-(10**8), 10**8).map(lambda value: (10 * value + 5) / 100),
    "word": st.sampled_from(WORDS),
    "boolean": st.booleans(),
    "date": st.dates(date(1950, 1, 1), date(2050, 1, 1)),
}


@st.composite
def tables(draw):
    kinds = ["decimal", *draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=5))]
    n = draw(st.integers(3, 12))
    columns = {}
    for j, kind in enumerate(kinds):
        rest = CELLS[kind] | st.none() if j else CELLS[kind]
        head = st.sampled_from(WORDS[:3]) if kind == "word" else CELLS[kind]
        columns[f"{kind} {'äbcdef'[j]}"] = [draw(head), *draw(st.lists(rest, min_size=n - 1, max_size=n - 1))]
    return dict(draw(st.permutations(list(columns.items()))))


@settings(max_examples=400)
@given(
    tables(),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["{}", "{:,}"]),
    st.booleans(),
    st.sampled_from([[], [["Quarterly figures"], []]]),
    st.sampled_from([[], [[], ["Source: a survey"]]]),
)
def test_every_dialect_reads_back_the_same(
    table, delimiter, encoding, newline, quoting, number, european, above, below
):
    def spelled(value):
        if isinstance(value, bool) or not isinstance(value, int | float):
            return value
        return number.format(value).translate(str.maketrans(".,", ",.") if european else {})

    text = io.StringIO()
    rows = [map(spelled, row) for row in zip(*table.values(), strict=True)]
    for row in [*above, table, *rows, *below]:
        csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerow(row)
        text.seek(text.tell() - 1)
        text.write(newline)
    # Between commas, a column whose only marks are like 1.000 is ambiguous whatever the others hold, and is refused.
    sizes = [max(abs(value or 0) for value in values) for name, values in table.items() if name.startswith("whole")]
    data, options = text.getvalue().encode(encoding), {}
    if delimiter == "," and european and "," in number and any(10**3 <= size < 10**6 for size in sizes):
        with pytest.raises(InvalidInput, match="option decimal"):
            read(data)
        options = {"decimal": ","}
    assert read(data, **options).frame.to_dict(as_series=False) == table


PIECES = [
    *',;\t|"\n\r -.:{}[]()$%\0',
    "1",
    "2,5",
    "NA",
    "a",
    "é",
    "Total",
    "sep=",
    "01/02/03",
    "inf",
    '"rows"',
    "1e999",
]
SAMPLES = [data if isinstance(data, bytes) else data.encode() for name, (data, _) in SAME.items() if "/vnd" not in name]


@st.composite
def damaged(draw):
    data = draw(st.sampled_from(SAMPLES))
    at = draw(st.integers(0, len(data)))
    return (
        data[:at]
        + draw(st.binary(max_size=3) | st.sampled_from(PIECES).map(str.encode))
        + data[at + draw(st.integers(0, 30)) :]
    )


@settings(max_examples=1500)
@given(
    st.binary() | st.lists(st.sampled_from(PIECES), max_size=30).map(lambda parts: "".join(parts).encode()) | damaged()
)
def test_any_bytes_give_a_table_or_a_refusal(data):
    with suppress(InvalidInput):
        table = read(data)
        assert table.frame.height
        assert len(describe(table)) == table.frame.width > 0
