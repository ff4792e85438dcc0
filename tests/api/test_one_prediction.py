"""Every protocol and body format gives the same prediction, and it is the right one."""

import io
import json
import struct
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.servers import accepted, arrow

TOWNS = {"origin": ["Bern", "Oslo", "Zürich"], "dest": ["Oslo", "Zürich", "7"], "shop": ["a", "b"]}
DERIVED = {"local": "origin == dest", "first": "shop == 'a'", "weekend": "weekday(day) >= 6", "root": "sqrt(abs(x))"}
DATATYPES = {pl.Float64: "FP64", pl.Int64: "INT64", pl.Boolean: "BOOL"}

ROW = st.fixed_dictionaries(
    {
        "x": st.integers(-4000, 4000).map(lambda k: k / 16),
        "k": st.integers(0, 9),
        "flag": st.booleans(),
        "day": st.dates(date(2023, 1, 1), date(2025, 1, 1)),
        **{name: st.sampled_from(levels) for name, levels in TOWNS.items()},
    }
)


def truth(row):
    """A linear function of the features, which least squares recovers."""
    numbers = 2 * row["x"] - row["k"] + 3 * abs(row["x"]) ** 0.5 + 5 * row["flag"]
    day = (row["day"] - date(2024, 1, 1)).days / 100 + 7 * (row["day"].isoweekday() >= 6)
    return numbers + day + 90 * (row["origin"] == row["dest"]) + 11 * (row["shop"] == "a") + len(row["origin"])


@pytest.fixture(scope="module")
def model(api):
    rng = np.random.default_rng(0)
    rows = [
        {"x": rng.normal() * 100, "k": i % 10, "flag": i % 3 == 0, "day": date(2023, 1, 1) + timedelta(6 * i)}
        | {name: str(rng.choice(levels)) for name, levels in TOWNS.items()}
        for i in range(120)
    ]
    dataset = api.upload(arrow([row | {"y": truth(row)} for row in rows]))
    features = ["x", "k", "flag", "day", "origin", "dest", *DERIVED]
    return api.fit(dataset, {"kind": "ols"}, features=features, derived=DERIVED)


def written(write):
    out = io.BytesIO()
    write(out)
    return out.getvalue()


def v2_bodies(frame):
    """A tensor for each column, as JSON and in binary."""
    tensors = [
        {"name": cells.name, "shape": [len(cells)], "datatype": DATATYPES.get(cells.dtype, "BYTES")} for cells in frame
    ]
    yield json.dumps({"inputs": [t | {"data": frame[t["name"]].to_list()} for t in tensors]}), {}
    blobs = [
        cells.to_numpy().tobytes()
        if cells.dtype in DATATYPES
        else b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, cells))
        for cells in frame
    ]
    sized = [t | {"parameters": {"binary_data_size": len(blob)}} for t, blob in zip(tensors, blobs, strict=True)]
    head = json.dumps({"inputs": sized}).encode()
    yield head + b"".join(blobs), {"inference-header-content-length": str(len(head))}


@settings(max_examples=15)
@given(rows=st.lists(ROW, min_size=1, max_size=3), order=st.permutations(range(7)))
def test_every_way_in_gives_the_true_prediction(api, model, rows, order):
    typed = pl.DataFrame(rows)[:, order]
    frame = typed.with_columns(pl.col("day").cast(pl.String))
    records = frame.to_dicts()
    split = {"columns": frame.columns, "data": frame.rows()}
    columns = frame.to_dict(as_series=False)
    in_order = frame.select(*model["inputs"]).rows()
    shouted = frame.rename(str.upper).to_dicts()
    native = [
        *map(json.dumps, [records, {"rows": records}, split, columns, shouted]),
        frame.write_ndjson(),
        frame.write_csv(),
        frame.write_csv(separator=";", decimal_comma=True, float_precision=4),
        arrow(typed),
        written(typed.write_ipc),
        written(typed.write_parquet),
    ]
    mlflow = [
        {"dataframe_records": records},
        {"dataframe_split": split},
        {"instances": in_order},
        {"inputs": columns},
    ]
    ref = model["id"]
    expected = approx([truth(row) for row in rows], abs=1e-6)
    for body in native:
        assert accepted(api.post(f"/v1/models/{ref}/predict", content=body))["predictions"] == expected, body
    for body in [*map(json.dumps, mlflow), frame.write_csv()]:
        assert accepted(api.post(f"/mlflow/{ref}/invocations", content=body))["predictions"] == expected, body
    for body, headers in v2_bodies(frame):
        reply = accepted(api.post(f"/v2/models/{ref}/infer", content=body, headers=headers))
        assert reply["outputs"][0]["data"] == expected, body


CELLS = st.sampled_from([None, 7, 2**70, 1.5, True, "007", " a", "", "NA", "2024-01-01"])


@settings(max_examples=40)
@given(cells=st.lists(CELLS, min_size=1, max_size=2), keep=st.sampled_from(["id", "ID", "x1,id", "*"]))
def test_kept_columns_are_the_same_with_and_without_the_table_reader(api, cells, keep):
    rows = [{"x1": 1, "x2": 0.5, "id": cell} for cell in cells]
    plain = api.predict("example-classes", rows, keep=keep)
    assert plain == api.predict("example-classes", rows, keep=keep, types="x2:number")
