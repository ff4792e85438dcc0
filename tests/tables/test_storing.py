import io
from datetime import date

import polars as pl
import pytest

from statserve.tables.storing import TableSummary, read_parquet_upload, summarize
from statserve.tables.table import ReadOptions
from tests.direct import read
from tests.servers import accepted

N = 500
PLAIN = {
    "customer_id": list(range(N)),
    "x": [None if i % 9 == 0 else i / 7 for i in range(N)],
    "town": ["Zürich", "Oslo"] * (N // 2),
    "day": [date(2024, 1, 1 + i % 28) for i in range(N)],
}
CHANGED = {
    "NaN": {"x": [float("nan"), 1.0] * (N // 2)},
    "padding": {"town": [" Oslo", "Rome"] * (N // 2)},
    "a narrow type": {"x": pl.Series(range(N), dtype=pl.Int32)},
    "a name": {" z ": [1.5] * N},
}


def parquet(columns):
    out = io.BytesIO()
    pl.DataFrame(columns).write_parquet(out)
    return out.getvalue()


def test_a_file_that_reading_leaves_alone_is_only_summarized():
    assert read_parquet_upload(parquet(PLAIN), ReadOptions()) == summarize(read(parquet(PLAIN)))
    assert not isinstance(read_parquet_upload(parquet(PLAIN), ReadOptions(types=["x:category"])), TableSummary)


@pytest.mark.parametrize("change", [None, *CHANGED])
def test_a_stored_parquet_upload_holds_what_was_read(api, change):
    data = parquet(PLAIN | CHANGED.get(change, {}))
    dataset = accepted(api.post("/v1/datasets", content=data))
    stored = api.get(f"/v1/datasets/{dataset['id']}/rows", headers={"accept": "application/vnd.apache.parquet"})
    frame = pl.read_parquet(stored.content)
    assert frame.schema == read(data).frame.schema
    assert frame.equals(read(data).frame)
    assert [column["name"] for column in dataset["columns"] if column["identifier"]] == ["customer_id"]
